#!/bin/sh
# The common utilities, on files that it makes itself.
set -e
mkdir -p tree/a/b
seq 500 >tree/a/numbers
ln -s numbers tree/a/link
ln tree/a/numbers tree/hard
cp -a tree copy
mv copy/a/b copy/c
chmod 640 copy/hard
touch -d '2001-02-03 04:05:06' copy/hard
stat -c '%n %F %a %h %s %y' copy/hard
find copy | sort | xargs -n 2 echo
ls -F copy/a
split -l 200 tree/hard part
cat part* | sha256sum
sort -r tree/hard | uniq | cut -c 1 | paste -s -d '' | wc -c
dd if=/dev/zero bs=1024 count=3 2>/dev/null | od -x
tar cf - tree | gzip | tar tzf - | sort
readlink tree/a/link
timeout 0.1 sleep 20 2>/dev/null || echo 'timed out'
env -i A=1 /usr/bin/env
date -u -d @86400
awk 'BEGIN { "echo piped" | getline word; print word, system("exit 2") }'
rm -r tree copy part*
