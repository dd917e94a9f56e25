"""Threads, subprocesses, process pools, an event loop and a library that is loaded late."""

import asyncio
import multiprocessing
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor


def triangle(count: int) -> int:
    return sum(range(count))


async def shout(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.write((await reader.readline()).upper())
    writer.close()


async def converse() -> None:
    async with await asyncio.start_server(shout, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(b"over tcp\n")
        print(await reader.read())
    child = await asyncio.create_subprocess_exec("echo", "awaited", stdout=subprocess.PIPE)
    print(await child.communicate())


def main() -> None:
    with ThreadPoolExecutor(4) as threads:
        print(list(threads.map(triangle, range(50000, 50008))), flush=True)
    with multiprocessing.Pool(2) as pool:
        print(pool.map(triangle, range(6)))
    print(subprocess.run(["sort"], input="b\na\n", capture_output=True, text=True, check=True))
    try:
        subprocess.run(["sleep", "20"], timeout=0.1, check=True)
    except subprocess.TimeoutExpired:
        print("timed out")
    asyncio.run(converse())
    print(sqlite3.connect(":memory:").execute("select 6 * 7").fetchall())


main()
