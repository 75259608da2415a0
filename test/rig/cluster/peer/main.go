// Command peer is the program in the pods of the network's test.
//
//	peer serve NAME            answers "NAME saw ADDRESS" on port 8080, over TCP and UDP, and on 127.0.0.1:8082;
//	                           answers probes on port 8081
//	peer tcp|udp HOST:PORT     prints another peer's answer
//	peer whoami                prints who the API server takes the pod's token for
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

const timeout = 8 * time.Second

func main() {
	log.SetFlags(0)
	err := errors.New("usage: peer serve NAME | tcp HOST:PORT | udp HOST:PORT | whoami")
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "serve":
		err = serve(args[1])
	case len(args) == 2:
		err = call(args[0], args[1])
	case len(args) == 1 && args[0] == "whoami":
		err = whoami()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(name string) error {
	answer := func(from net.Addr) []byte { return fmt.Appendf(nil, "%s saw %s\n", name, host(from.String())) }
	streams, err := net.Listen("tcp4", ":8080")
	if err != nil {
		return err
	}
	packets, err := net.ListenPacket("udp4", ":8080")
	if err != nil {
		return err
	}
	private, err := net.Listen("tcp4", "127.0.0.1:8082")
	if err != nil {
		return err
	}
	// An answer that can't be sent shows as the caller's time-out.
	for _, listener := range []net.Listener{streams, private} {
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					log.Fatal(err)
				}
				_, _ = conn.Write(answer(conn.RemoteAddr()))
				conn.Close()
			}
		}()
	}
	go func() {
		for {
			_, from, err := packets.ReadFrom(make([]byte, 1))
			if err != nil {
				log.Fatal(err)
			}
			_, _ = packets.WriteTo(answer(from), from)
		}
	}()
	var probers sync.Map
	return http.ListenAndServe(":8081", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, known := probers.LoadOrStore(host(r.RemoteAddr), true); !known {
			fmt.Println("probed from", host(r.RemoteAddr))
		}
	}))
}

func host(address string) string {
	host, _, _ := net.SplitHostPort(address) // A socket's address always has a port.
	return host
}

func call(network, address string) error {
	conn, err := net.DialTimeout(network, address, timeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	if network == "udp" {
		if _, err := conn.Write([]byte("?")); err != nil {
			return err
		}
	}
	answer := make([]byte, 256)
	n, err := conn.Read(answer)
	fmt.Print(string(answer[:n]))
	return err
}

func whoami() error {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	ca, caErr := os.ReadFile(account + "ca.crt")
	token, tokenErr := os.ReadFile(account + "token")
	req, err := http.NewRequest(http.MethodPost, "https://kubernetes.default/apis/authentication.k8s.io/v1/selfsubjectreviews", strings.NewReader("{}"))
	if err := errors.Join(caErr, tokenErr, err); err != nil {
		return err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + string(token)}, "Content-Type": {"application/json"}}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	client := http.Client{Timeout: 4 * timeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusCreated {
		return errors.New(resp.Status)
	}
	var review struct {
		Status struct{ UserInfo struct{ Username string } }
	}
	err = json.NewDecoder(resp.Body).Decode(&review)
	fmt.Println(review.Status.UserInfo.Username)
	return err
}
