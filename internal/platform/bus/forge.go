package bus

import "github.com/nats-io/nats.go"

const forgeSubject = "pi-harness.forge"

// PublishForgeHint tells the gateway that watches forges where to look. The hint may be lost.
func PublishForgeHint(nc *nats.Conn, hint []byte) {
	if nc.IsConnected() {
		_ = nc.Publish(forgeSubject, hint)
	}
}

// OnForgeHint calls f with each such hint.
func OnForgeHint(nc *nats.Conn, f func(hint []byte)) (stop func(), err error) {
	return subscribe(nc, forgeSubject, f)
}
