#!/bin/sh
# Pipelines, jobs, traps and redirections, in what all shells have in common.
seq 2000 | grep 7 | sort -rn | head -n 3 | tr '\n' ' '
yes | head -n 2
seq 30000 | grep 7 >/dev/null
(sleep 0.2 && echo late) &
late=$!
(exit 3) &
wait $!
echo "background job: $?"
wait "$late"
sleep 100 &
kill -STOP $! && kill -CONT $! && kill $!
wait $! 2>/dev/null
echo "killed job: $?"
trap 'echo trapped' USR1
kill -USR1 $$
mkfifo fifo
echo through a named pipe >fifo &
cat fifo
rm fifo
printf '#!/bin/sh\necho "script %s"\n' "\$0 \$*" >script
chmod +x script
./script one two
./absent 2>/dev/null
echo "missing program: $?"
tr '[:lower:]' '[:upper:]' <<END
$(basename "$(dirname /a/b/c)") in a here-document
END
exec 3>log
echo first >&3
(echo second >&3)
exec 3>&-
cat log
rm log script
exit 7
