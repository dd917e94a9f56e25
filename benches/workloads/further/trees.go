// Builds trees for the garbage collector, and sorts, in several goroutines.
package main

import (
	"fmt"
	"sort"
	"strconv"
)

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return &tree{}
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func (t *tree) size() int {
	if t.left == nil {
		return 1
	}
	return 1 + t.left.size() + t.right.size()
}

func work(results chan<- int) {
	total := 0
	for i := 0; i < 40; i++ {
		total += grow(14).size()
	}
	words := make([]string, 60000)
	for i := range words {
		words[i] = strconv.Itoa(i * 7919 % 100003)
	}
	sort.Strings(words)
	results <- total + len(words[1000])
}

func main() {
	results, total := make(chan int), 0
	for i := 0; i < 4; i++ {
		go work(results)
	}
	for i := 0; i < 4; i++ {
		total += <-results
	}
	fmt.Println(total)
}
