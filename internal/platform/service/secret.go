package service

import (
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"
)

const (
	// SecretVariable holds the secret that all services of one installation share.
	SecretVariable = "PI_HARNESS_LINK_SECRET"
	// Whoever can connect sees the public key and can test guesses against it, so a password is not enough.
	minSecret = 32

	linkName = "pi-harness"
)

// OverNetwork returns links under mutual TLS 1.3. Every holder of secret derives the same self-signed
// certificate from it and trusts no other, so there are no files to hand out and nothing expires.
func OverNetwork(secret string) (*Links, error) {
	secret = strings.TrimSpace(secret)
	if len(secret) < minSecret {
		return nil, fmt.Errorf("%s must have at least %d characters: make one with `openssl rand -hex 32` and give it to every service", SecretVariable, minSecret)
	}
	seed, err := hkdf.Key(sha256.New, []byte(secret), nil, "pi-harness link key", ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive the link key: %w", err)
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: linkName},
		DNSNames:              []string{linkName},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("make the link certificate: %w", err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("read the link certificate: %w", err)
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &Links{tls: explained{credentials.NewTLS(&tls.Config{
		Certificates:                []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		RootCAs:                     trusted,
		ClientCAs:                   trusted,
		ClientAuth:                  tls.RequireAndVerifyClientCert,
		MinVersion:                  tls.VersionTLS13,
		DynamicRecordSizingDisabled: true,
	})}}, nil
}

// explained names the cause of a handshake that fails on the certificate.
type explained struct {
	credentials.TransportCredentials
}

func (e explained) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := e.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		err = fmt.Errorf("the service at %s has a different %s: give every service the same one", raw.RemoteAddr(), SecretVariable)
	}
	return conn, info, err
}

func (e explained) Clone() credentials.TransportCredentials {
	return explained{e.TransportCredentials.Clone()}
}
