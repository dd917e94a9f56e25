#!/bin/sh
# Starts 300 processes. On an x86-64 host QEMU would leave them to run natively, so it is named in RUNNER.
i=0
while [ "$i" -lt 100 ]; do
    i=$($RUNNER /usr/bin/expr "$i" + 1)
    $RUNNER /usr/bin/seq "$i" | $RUNNER /usr/bin/md5sum
done
