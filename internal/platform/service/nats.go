package service

import (
	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/internal/platform/bus"
)

type natsFlags struct {
	url, token, user, password, creds, ca, cert, key string
}

func (f *natsFlags) define(set *pflag.FlagSet) {
	set.StringVar(&f.url, "nats", nats.DefaultURL, "NATS servers, comma-separated; tls:// requires TLS")
	set.StringVar(&f.token, "nats-token", "", "a NATS token; prefer the variable, which ps does not show")
	set.StringVar(&f.user, "nats-user", "", "a NATS user")
	set.StringVar(&f.password, "nats-password", "", "that user's password; prefer the variable, which ps does not show")
	set.StringVar(&f.creds, "nats-creds", "", "a NATS credentials file")
	set.StringVar(&f.ca, "nats-ca", "", "a PEM file of authorities to trust for NATS")
	set.StringVar(&f.cert, "nats-cert", "", "a client certificate for NATS")
	set.StringVar(&f.key, "nats-key", "", "that certificate's key")
}

func (f *natsFlags) options() []nats.Option {
	options := []nats.Option{nats.Token(f.token), nats.UserInfo(f.user, f.password)}
	if f.creds != "" {
		options = append(options, nats.UserCredentials(f.creds))
	}
	if f.ca != "" {
		options = append(options, nats.RootCAs(f.ca))
	}
	if f.cert != "" || f.key != "" {
		options = append(options, nats.ClientCert(f.cert, f.key))
	}
	return options
}

// NATS connects as the flags say. Main closes the connection.
func (e *Env) NATS() (*nats.Conn, error) {
	var err error
	if e.nats == nil {
		e.nats, err = bus.Connect(e.natsFlags.url, append(e.natsFlags.options(), nats.Name(e.Name))...)
	}
	return e.nats, err
}
