//go:build linux

package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/podbridge/podbridge/eci/internal/launch"
	"github.com/podbridge/podbridge/internal/grpchealth"
)

// As much of an answer is read, and as many redirects are followed, as on a kubelet.
const (
	maxBody      = 10 << 10
	maxRedirects = 10
)

// podIP returns the address that a kubelet would probe. A server may listen there or on the
// loopback alone, and only the first can take traffic.
func podIP() (string, error) {
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
			return network.IP.String(), nil
		}
	}
	return "", errors.Join(errors.New("the pod has no IPv4 address"), err)
}

// probe returns nil if a request to the pod passes. ECI keeps to the probe's timeout.
func probe(ip string, argv []string) error {
	if len(argv) < 3 || argv[0] == launch.Get && len(argv) < 4 {
		return fmt.Errorf("%s needs more arguments", argv[0])
	}
	server, rest := argv[1]+"://"+net.JoinHostPort(ip, argv[2]), argv[3:]
	// A kubelet checks no certificate either, and uses no proxy of the container's.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true, DisableCompression: true}
	if argv[0] == launch.GRPC {
		return checkHealth(transport, server, strings.Join(rest, ""))
	}
	return get(transport, server+rest[0], rest[1:])
}

func checkHealth(transport *http.Transport, server, service string) error {
	u, err := url.Parse(server + grpchealth.Path)
	if err != nil {
		return err
	}
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	resp, err := transport.RoundTrip(grpchealth.NewRequest(u, service))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBody))
	if err != nil {
		return err
	}
	return grpchealth.Check(resp, body)
}

func get(transport *http.Transport, address string, headers []string) error {
	req, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
	}
	for name, value := range map[string]string{"User-Agent": "kube-probe/" + launch.Name, "Accept": "*/*"} {
		if req.Header[name] == nil {
			req.Header.Set(name, value)
		}
	}
	req.Host = req.Header.Get("Host")
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		switch {
		case next.URL.Hostname() != req.URL.Hostname():
			return http.ErrUseLastResponse
		case len(via) >= maxRedirects:
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		return nil
	}}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode < http.StatusOK || resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("HTTP probe failed with statuscode: %d", resp.StatusCode)
	}
	return nil
}
