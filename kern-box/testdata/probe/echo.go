package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// echo serves TCP on ports 7 and 8, and on 9 for loopback only, and UDP on 7.
func echo() {
	for _, address := range []string{":7", ":8", "127.0.0.1:9"} {
		listener, err := net.Listen("tcp4", address)
		check(err)
		go func() {
			for {
				conn, err := listener.Accept()
				check(err)
				go func() {
					defer conn.Close()
					io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
					fmt.Fprint(conn, " from ", conn.RemoteAddr().(*net.TCPAddr).IP)
				}()
			}
		}()
	}
	datagrams, err := net.ListenPacket("udp4", ":7")
	check(err)
	fmt.Println("ready")
	for buffer := make([]byte, 1<<16); ; {
		n, client, err := datagrams.ReadFrom(buffer)
		check(err)
		datagrams.WriteTo(buffer[:n], client)
	}
}

// datagram says whether a UDP server sends back what it gets.
func datagram(address string) {
	conn, err := net.Dial("udp", address)
	check(err)
	conn.SetDeadline(time.Now().Add(20 * time.Second))
	fmt.Fprint(conn, "echoed")
	reply := make([]byte, 64)
	n, err := conn.Read(reply)
	if errors.Is(err, syscall.ECONNREFUSED) {
		n = copy(reply, "refused")
	}
	fmt.Println(string(reply[:n]))
}

// pipe is nc, but keeps reading while a write waits. nc does not, and so can jam against an echo.
func pipe(address string) {
	conn, err := net.Dial("tcp", address)
	check(err)
	go func() {
		io.Copy(conn, os.Stdin)
		conn.(*net.TCPConn).CloseWrite()
	}()
	_, err = io.Copy(os.Stdout, conn)
	check(err)
}
