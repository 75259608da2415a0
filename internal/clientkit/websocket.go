package clientkit

import (
	"net/http"
	"time"

	"github.com/gorilla/websocket"
)

// WebSocketDialer returns a dialer that takes the way of a transport's requests: through its
// proxy, and with its certificates.
func WebSocketDialer(transport *http.Transport, timeout time.Duration) *websocket.Dialer {
	dialer := &websocket.Dialer{
		Proxy: transport.Proxy, NetDialContext: transport.DialContext, TLSClientConfig: transport.TLSClientConfig.Clone(), HandshakeTimeout: timeout,
	}
	if dialer.TLSClientConfig != nil {
		dialer.TLSClientConfig.NextProtos = nil // A WebSocket needs HTTP/1.1.
	}
	return dialer
}
