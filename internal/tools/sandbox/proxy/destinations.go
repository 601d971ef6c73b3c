package proxy

import (
	"net"
	"net/netip"
)

// Destinations gives each granted host in one spelling, so that two calls to the same server can be recognised.
// The web's two ports count as one, and a wildcard keeps its star.
func Destinations(hosts []string) (destinations []string) {
	for _, host := range hosts {
		g, ok := parseGrant(host)
		if !ok {
			continue
		}
		if address, err := netip.ParseAddr(g.host); err == nil {
			g.host = address.Unmap().String()
			if address.IsLoopback() {
				g.host = "localhost"
			}
		}
		if g.port == "" || g.port == "80" {
			g.port = "443"
		}
		destinations = append(destinations, net.JoinHostPort(g.host, g.port))
	}
	return destinations
}
