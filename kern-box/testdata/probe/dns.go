package main

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"
)

// serveDNS answers for each NAME=ADDRESS, over UDP, and prints every name that it is asked.
func serveDNS(address string, records []string) {
	conn, err := net.ListenPacket("udp", net.JoinHostPort(address, "53"))
	check(err)
	fmt.Println("ready")
	for query := make([]byte, 512); ; {
		_, client, err := conn.ReadFrom(query)
		check(err)
		var labels []string
		end := 12
		for ; query[end] != 0; end += 1 + int(query[end]) {
			labels = append(labels, string(query[end+1:][:query[end]]))
		}
		name, wantsIPv4 := strings.Join(labels, "."), query[end+2] == 1
		fmt.Println(name)
		const noSuchName, found = 0x83, 0x80
		reply := append([]byte{query[0], query[1], 0x81, noSuchName, 0, 1, 0, 0, 0, 0, 0, 0}, query[12:end+5]...)
		for _, record := range records {
			if ip, matches := strings.CutPrefix(record, name+"="); matches {
				if reply[3] = found; wantsIPv4 {
					reply[7]++
					reply = append(append(reply, 0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 9, 0, 4), netip.MustParseAddr(ip).AsSlice()...)
				}
			}
		}
		conn.WriteTo(reply, client)
	}
}

// resolve looks a name up many times, and gives up before a resolver would ask twice.
func resolve(times int, name string) {
	for range times {
		ctx, cancel := context.WithTimeout(context.Background(), 4500*time.Millisecond)
		_, err := net.DefaultResolver.LookupIP(ctx, "ip4", name)
		cancel()
		check(err)
	}
}
