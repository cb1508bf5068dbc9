package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// slow prints how much each TCP client sent, and how it ended. It starts to read
// after a second on port 21, and after nine on 22. It prints a dot for each datagram on 21.
func slow() {
	for address, delay := range map[string]time.Duration{":21": time.Second, ":22": 9 * time.Second} {
		listener, err := net.Listen("tcp4", address)
		check(err)
		go func() {
			for {
				conn, err := listener.Accept()
				check(err)
				time.Sleep(delay)
				if n, err := io.Copy(io.Discard, conn); err != nil {
					fmt.Println("reset")
				} else {
					fmt.Println("whole", n)
				}
				conn.Close()
			}
		}()
	}
	rude, err := net.Listen("tcp4", ":23")
	check(err)
	go cutShort(rude)
	datagrams, err := net.ListenPacket("udp4", ":21")
	check(err)
	fmt.Println("ready")
	for {
		_, _, err := datagrams.ReadFrom(make([]byte, 1))
		check(err)
		fmt.Println(".")
	}
}

// cutShort answers each client at its first byte, and resets it.
func cutShort(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		check(err)
		conn.Read(make([]byte, 1))
		fmt.Fprintln(conn, "early")
		conn.(*net.TCPConn).SetLinger(0)
		conn.Close()
	}
}

// insist writes until it cannot, and then prints what it was told.
func insist(address string) {
	conn, err := net.Dial("tcp", address)
	check(err)
	for chunk := make([]byte, 1<<16); err == nil; {
		_, err = conn.Write(chunk)
	}
	io.Copy(os.Stdout, conn)
}

// flood prints how many bytes it could write in half a second, one to a datagram, and leaves at once.
func flood(network, address string, size int) {
	conn, err := net.Dial(network, address)
	check(err)
	conn.SetDeadline(time.Now().Add(500 * time.Millisecond))
	chunk, sent := make([]byte, map[string]int{"tcp": 1 << 16, "udp": 1}[network]), 0
	for n := 0; sent < size && err == nil; sent += n {
		n, err = conn.Write(chunk)
	}
	fmt.Println(sent)
}
