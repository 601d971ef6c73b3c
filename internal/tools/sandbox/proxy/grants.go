package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// grant is HOST, HOST:PORT, *.DOMAIN or *.DOMAIN:PORT. With no port it means the web's two.
type grant struct{ host, port string }

var hostName = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

func parseGrant(text string) (grant, bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	g := grant{host: strings.Trim(text, "[]")}
	if host, port, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return grant{}, false
		}
		g = grant{host, strconv.FormatUint(number, 10)}
	}
	g.host = strings.TrimSuffix(g.host, ".")
	address, err := netip.ParseAddr(g.host)
	return g, err == nil && address.Zone() == "" || hostName.MatchString(g.host)
}

func (g grant) covers(asked grant) bool {
	domain, wild := strings.CutPrefix(g.host, "*")
	if g.host != asked.host && (!wild || !strings.HasSuffix(asked.host, domain)) {
		return false
	}
	return g.port == asked.port || g.port == "" && (asked.port == "80" || asked.port == "443")
}

func granted(grants []string, text string) bool {
	asked, ok := parseGrant(text)
	return ok && slices.ContainsFunc(grants, func(text string) bool {
		g, ok := parseGrant(text)
		return ok && g.covers(asked)
	})
}

// Check returns nil if grants cover all the hosts asked for, and otherwise a sentence for the model.
func Check(grants, asked []string) error {
	for _, host := range asked {
		if granted(grants, host) {
			continue
		}
		if len(grants) == 0 {
			return fmt.Errorf("the operator grants no network access (sandbox.network is empty), so %q cannot be reached", host)
		}
		return fmt.Errorf("the operator does not grant %q; sandbox.network allows %s", host, strings.Join(grants, ", "))
	}
	return nil
}

// metadataServices are those of clouds that do not use a link-local address.
var metadataServices = []netip.Addr{
	netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("fd20:ce::254"),
	netip.MustParseAddr("100.100.100.200"), netip.MustParseAddr("168.63.129.16"),
}

// reachable says whether a granted host may lead to an address. This machine, where the harness listens, can be
// reached only by a grant that spells it out: a name's owner can point it anywhere.
func reachable(host string, address netip.Addr, own []netip.Addr) bool {
	address = address.Unmap().WithZone("")
	if address.IsLinkLocalUnicast() || address.IsMulticast() || address.IsUnspecified() || slices.Contains(metadataServices, address) {
		return false
	}
	_, notLiteral := netip.ParseAddr(host)
	return notLiteral == nil || host == "localhost" || !address.IsLoopback() && !slices.Contains(own, address)
}

func ownAddresses() ([]netip.Addr, error) {
	interfaces, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, address := range interfaces {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, err
}
