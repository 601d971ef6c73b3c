package service

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// The services, by the names in their certificates.
const (
	Gateway      = "gateway"
	Orchestrator = "orchestrator"
	Executor     = "executor"
	Checkpoint   = "checkpoint"
)

// Names lists the four services.
var Names = []string{Gateway, Orchestrator, Executor, Checkpoint}

// CredentialVariable holds a service's own credential.
const CredentialVariable = "PI_HARNESS_CREDENTIAL"

// credential proves which service its holder is. It is passed around as one line: its JSON, in base64.
type credential struct {
	// Authority is the installation's certificate, which signed each service's.
	Authority   []byte `json:"authority"`
	Certificate []byte `json:"certificate"`
	Seed        []byte `json:"seed"`
	// GrantKey is held by orchestrators, which sign grants, and by the checkpoint service, which checks them.
	GrantKey []byte `json:"grant_key,omitempty"`
}

// NewCredentials returns a credential for each service of one installation, by the service's name. They never expire.
// The authority's key is thrown away, so nobody can add another to the set.
func NewCredentials() (map[string]string, error) {
	authority := certificateFor("pi-harness")
	authority.IsCA, authority.KeyUsage = true, x509.KeyUsageCertSign
	authorityKey := ed25519.NewKeyFromSeed(newKey())
	authorityDER, err := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	if err != nil {
		return nil, fmt.Errorf("make the installation's certificate: %w", err)
	}
	grantKey, set := newKey(), map[string]string{}
	for _, service := range Names {
		made := credential{Authority: authorityDER, Seed: newKey()}
		if service == Orchestrator || service == Checkpoint {
			made.GrantKey = grantKey
		}
		made.Certificate, err = x509.CreateCertificate(rand.Reader, certificateFor(service), authority, ed25519.NewKeyFromSeed(made.Seed).Public(), authorityKey)
		if err != nil {
			return nil, fmt.Errorf("make the %s's certificate: %w", service, err)
		}
		encoded, err := json.Marshal(made)
		if err != nil {
			return nil, err
		}
		set[service] = base64.RawURLEncoding.EncodeToString(encoded)
	}
	return set, nil
}

func newKey() []byte {
	key := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(key) // It never fails.
	return key
}

func certificateFor(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		DNSNames:              []string{name},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
}

// OverNetwork returns a service's links, under mutual TLS 1.3. text has to be that service's own credential.
func OverNetwork(service, text string) (*Links, error) {
	// An editor may have added a byte order mark or a line ending.
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	if text == "" {
		return nil, fmt.Errorf("%s is not set: run `pi-harness credentials FOLDER` once, and give each service the text of its own file", CredentialVariable)
	}
	var held credential
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	err = errors.Join(err, json.Unmarshal(encoded, &held))
	authority, authorityErr := x509.ParseCertificate(held.Authority)
	own, ownErr := x509.ParseCertificate(held.Certificate)
	if errors.Join(err, authorityErr, ownErr) != nil || len(held.Seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("%s is not a credential: give it the whole text of a file that `pi-harness credentials` wrote", CredentialVariable)
	}
	if own.Subject.CommonName != service {
		return nil, fmt.Errorf("%s is the %s's credential: give the %s its own", CredentialVariable, own.Subject.CommonName, service)
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(authority)
	return &Links{service: service, grantKey: held.GrantKey, tls: explained{credentials.NewTLS(&tls.Config{
		Certificates:                []tls.Certificate{{Certificate: [][]byte{held.Certificate}, PrivateKey: ed25519.NewKeyFromSeed(held.Seed)}},
		RootCAs:                     trusted,
		ClientCAs:                   trusted,
		ClientAuth:                  tls.RequireAndVerifyClientCert,
		MinVersion:                  tls.VersionTLS13,
		DynamicRecordSizingDisabled: true,
	})}}, nil
}

// callerOf returns the service whose certificate the call came with.
func callerOf(ctx context.Context) string {
	caller, ok := peer.FromContext(ctx)
	if !ok {
		return ""
	}
	info, ok := caller.AuthInfo.(credentials.TLSInfo)
	if !ok || len(info.State.VerifiedChains) == 0 {
		return ""
	}
	return info.State.VerifiedChains[0][0].Subject.CommonName
}

// explained adds the likely cause to the error of a TLS handshake that fails on the certificate.
type explained struct {
	credentials.TransportCredentials
}

func (e explained) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := e.TransportCredentials.ClientHandshake(ctx, authority, raw)
	switch {
	case errors.As(err, new(x509.HostnameError)):
		err = fmt.Errorf("the service at %s is not the %s: check the address", raw.RemoteAddr(), authority)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		err = fmt.Errorf("the service at %s has a %s from another set: give all services credentials that were made together", raw.RemoteAddr(), CredentialVariable)
	}
	return conn, info, err
}

func (e explained) Clone() credentials.TransportCredentials {
	return explained{e.TransportCredentials.Clone()}
}
