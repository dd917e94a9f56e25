// Goroutines, channels, timers, preemption, the collector, a subprocess and the network poller.
package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// While one goroutine is blocked reading, the runtime must notice that another has a line to answer.
func answerLines() {
	lines := make(chan string, 1)
	go func() {
		for scanner := bufio.NewScanner(os.Stdin); scanner.Scan(); {
			lines <- scanner.Text()
		}
		close(lines)
	}()
	for line := range lines {
		fmt.Println(strings.ToUpper(line))
	}
}

func main() {
	if len(os.Args) > 1 {
		answerLines()
		return
	}
	runtime.GOMAXPROCS(3)
	results := make(chan int)
	var workers sync.WaitGroup
	for worker := 1; worker <= 50; worker++ {
		workers.Add(1)
		go func(size int) {
			defer workers.Done()
			time.Sleep(time.Duration(size) * time.Millisecond)
			results <- len(make([]byte, size<<14))
		}(worker)
	}
	go func() { workers.Wait(); close(results) }()
	total := 0
	for result := range results {
		total += result
	}

	// Only a signal can stop this loop for the collector.
	var done int32
	go func() {
		for atomic.LoadInt32(&done) == 0 {
		}
	}()
	time.Sleep(time.Millisecond)
	runtime.GC()
	atomic.StoreInt32(&done, 1)

	output, err := exec.Command("/bin/echo", "child").Output()
	fmt.Printf("%d %q %v\n", total, output, err)

	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go func() {
		connection, _ := listener.Accept()
		connection.Write(make([]byte, 1<<20))
		connection.Close()
	}()
	connection, _ := net.Dial("tcp", listener.Addr().String())
	fmt.Println(io.Copy(io.Discard, connection))
}
