package main

import (
	"fmt"
	"io"
	"net"
	"time"
)

const bulkSize = 1 << 30

func send(conn net.Conn) {
	for block, sent := make([]byte, 1<<20), 0; sent < bulkSize; sent += len(block) {
		_, err := conn.Write(block)
		check(err)
	}
}

func take(conn net.Conn) {
	for block, taken := make([]byte, 1<<20), 0; taken < bulkSize; taken += len(block) {
		_, err := io.ReadFull(conn, block)
		check(err)
	}
}

// bulk sends each client a gigabyte, and then takes one.
func bulk(port string) {
	listener, err := net.Listen("tcp", ":"+port)
	check(err)
	for {
		conn, err := listener.Accept()
		check(err)
		send(conn)
		take(conn)
		conn.Close()
	}
}

// rate is bulk's client, and prints MB/s for each direction.
func rate(address string) {
	conn, err := net.Dial("tcp", address)
	check(err)
	start := time.Now()
	take(conn)
	turn := time.Now()
	send(conn)
	io.Copy(io.Discard, conn)
	fmt.Printf("%-10.0f%.0f\n", bulkSize/1e6/turn.Sub(start).Seconds(), bulkSize/1e6/time.Since(turn).Seconds())
}
