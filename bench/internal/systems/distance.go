package systems

import (
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// distant returns the address of a proxy that adds the site's RoundTrip to a server's, half in each direction.
func (s *System) distant(network, address string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	s.stops = append(s.stops, func() { _ = listener.Close() })
	go func() {
		for front, err := listener.Accept(); err == nil; front, err = listener.Accept() {
			back, err := net.Dial(network, address)
			if err != nil {
				_ = front.Close()
				continue
			}
			go delay(back, front, s.site.RoundTrip/2)
			go delay(front, back, s.site.RoundTrip/2)
		}
	}()
	return listener.Addr().String(), nil
}

// delay copies as a long wire would: each piece arrives late, and holds up no other.
func delay(to, from net.Conn, by time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	wire := make(chan piece, 1024)
	go func() {
		defer close(wire)
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			wire <- piece{slices.Clone(buffer[:n]), time.Now().Add(by)}
		}
	}()
	for p := range wire {
		sleepUntil(p.due)
		_, _ = to.Write(p.data) // A closed connection ends the copy in the other direction.
	}
	_ = to.Close()
}

// distantDatabase returns the address by which the system is to reach its Postgres.
func (s *System) distantDatabase(databaseURL string) (string, error) {
	if s.site.RoundTrip == 0 {
		return databaseURL, nil
	}
	database, err := pgconn.ParseConfig(databaseURL)
	if err != nil {
		return "", err
	}
	address, err := s.distant(pgconn.NetworkAddress(database.Host, database.Port))
	proxied := url.URL{
		Scheme: "postgres", User: url.UserPassword(database.User, database.Password), Host: address, Path: database.Database, RawQuery: "sslmode=disable",
	}
	return proxied.String(), err
}
