// Command empty does nothing: it is the floor for any Go program in a benchmark.
package main

func main() {}
