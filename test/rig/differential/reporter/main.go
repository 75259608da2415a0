//go:build linux

// Reporter runs in a container, and prints what it sees there as one line of JSON, in the form
// of conformance.View. Then it waits for SIGTERM. Its environment can ask for more:
//
//	REPORTER_LISTEN=80,81     answer HTTP requests on these ports
//	REPORTER_MESSAGE=PATH     write a termination message there
//	REPORTER_FAIL_ONCE=PATH   create that file and fail, unless it exists
//	REPORTER_EXIT=CODE        exit after the report
//
// Under the name check or warm it is a probe or hook that succeeds.
package main

import (
	"encoding/json"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

func main() {
	if slices.Contains([]string{"check", "warm"}, os.Args[0]) {
		return
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	if path := os.Getenv("REPORTER_FAIL_ONCE"); path != "" && os.Mkdir(path, 0o755) == nil {
		os.Exit(1)
	}
	check(json.NewEncoder(os.Stdout).Encode(view()))
	if path := os.Getenv("REPORTER_MESSAGE"); path != "" {
		check(os.WriteFile(path, []byte("last words"), 0o644))
	}
	if code, err := strconv.Atoi(os.Getenv("REPORTER_EXIT")); err == nil {
		os.Exit(code)
	}
	for text := range strings.SplitSeq(os.Getenv("REPORTER_LISTEN"), ",") {
		if port, err := strconv.Atoi(text); err == nil {
			go serve(port)
		}
	}
	<-stop
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// serve does without package net, which would link the C library that the image lacks.
func serve(port int) {
	listener, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	check(err)
	check(syscall.Bind(listener, &syscall.SockaddrInet4{Port: port}))
	check(syscall.Listen(listener, 16))
	for {
		if fd, _, err := syscall.Accept(listener); err == nil {
			go answer(os.NewFile(uintptr(fd), "connection"))
		}
	}
}

func answer(conn *os.File) {
	defer conn.Close()
	if n, _ := conn.Read(make([]byte, 4096)); n > 0 {
		_, _ = conn.WriteString("HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n") // The caller may have left.
	}
}
