package servers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// KeyPair is a self-signed certificate and its key, as PEM files.
type KeyPair struct {
	CertFile, KeyFile string

	certPEM string
}

// NewKeyPair writes a certificate to dir that is its own authority, and good
// both for a server at 127.0.0.1 and for a client with that name and groups.
func NewKeyPair(t testing.TB, dir, name string, groups ...string) KeyPair {
	t.Helper()
	return newKeyPair(t, dir, pkix.Name{CommonName: name, Organization: groups}, nil)
}

// newKeyPair makes the certificate good for ip too, unless that is nil.
func newKeyPair(t testing.TB, dir string, subject pkix.Name, ip net.IP) KeyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject:               subject,
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	if ip != nil {
		template.IPAddresses = append(template.IPAddresses, ip)
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	keyPEM := string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}))
	return KeyPair{
		CertFile: writeFile(t, dir, subject.CommonName+".crt", certPEM),
		KeyFile:  writeFile(t, dir, subject.CommonName+".key", keyPEM),
		certPEM:  certPEM,
	}
}
