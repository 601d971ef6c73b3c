package chaos

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// weather is what a proxy does to its traffic. The zero value passes it on.
type weather struct {
	// silent holds everything back, a connection's end included, and delivers it when the weather clears.
	silent bool
	// refusing closes every connection, and each new one at once.
	refusing bool
	// losingReplies passes requests on, and closes a connection instead of passing on what comes back.
	losingReplies bool
	delay         time.Duration
}

// proxy stands for the network between one process and one server.
type proxy struct {
	address  string
	listener net.Listener
	used     atomic.Bool

	mu      sync.Mutex
	changed *sync.Cond
	weather weather
	open    map[net.Conn]bool
}

func newProxy(t *testing.T, network, server string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &proxy{address: listener.Addr().String(), listener: listener, open: map[net.Conn]bool{}}
	p.changed = sync.NewCond(&p.mu)
	t.Cleanup(p.close)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, network, server)
		}
	}()
	return p
}

func (p *proxy) close() {
	_ = p.listener.Close()
	p.set(weather{refusing: true})
}

func setWeather(proxies []*proxy, w weather) {
	for _, p := range proxies {
		p.set(w)
	}
}

func (p *proxy) set(w weather) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.weather = w
	p.changed.Broadcast()
	if w.refusing {
		for client := range p.open {
			_ = client.Close()
		}
	}
}

// await returns the weather once it is not silent.
func (p *proxy) await() weather {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.weather.silent {
		p.changed.Wait()
	}
	return p.weather
}

func (p *proxy) serve(client net.Conn, network, address string) {
	p.used.Store(true)
	p.mu.Lock()
	p.open[client] = true
	p.mu.Unlock()
	defer func() {
		_ = client.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.open, client)
	}()
	if p.await().refusing {
		return
	}
	server, err := net.Dial(network, address)
	if err != nil {
		return
	}
	go p.pump(server, client, true)
	p.pump(client, server, false)
}

func (p *proxy) pump(from, to net.Conn, replies bool) {
	defer func() { _ = to.Close() }()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		now := p.await()
		if err != nil || replies && now.losingReplies {
			return
		}
		time.Sleep(now.delay)
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
