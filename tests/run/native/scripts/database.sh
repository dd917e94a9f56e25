#!/bin/sh
# Several processes write to one database at once, with each of its ways of locking.
for mode in delete wal; do
    sqlite3 db "pragma journal_mode = $mode; create table t(n)"
    for writer in 1 2 3; do
        sqlite3 -cmd '.timeout 60000' db "insert into t select value * $writer from generate_series(1, 300)" &
    done
    wait
    sqlite3 db 'select count(*), sum(n) from t; pragma integrity_check'
    rm db
done
