package service

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// grantKept is longer than any request to an executor runs.
const grantKept = 48 * time.Hour

// heldGrants are the grants that an executor has been sent. They are kept by the process and not by the request,
// because a call outlives its request and workspaces share downloads.
type heldGrants struct {
	mu sync.Mutex
	// byTask has each task's latest grant, and byTenant each tenant's.
	byTask, byTenant map[string]grant
	tidied           time.Time
}

func (h *heldGrants) keepAll(ctx context.Context) {
	for _, text := range metadata.ValueFromIncomingContext(ctx, grantHeader) {
		h.keep(text)
	}
}

func (h *heldGrants) keep(text string) {
	g, ok := readGrant(text)
	if !ok {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byTask == nil {
		h.byTask, h.byTenant = map[string]grant{}, map[string]grant{}
	}
	if time.Since(h.tidied) > time.Hour {
		h.tidied = time.Now()
		maps.DeleteFunc(h.byTask, func(_ string, old grant) bool { return time.Since(old.issued) > grantKept })
	}
	h.byTask[g.task], h.byTenant[g.tenant] = g, g
}

// find returns an empty grant when it has none for the scope.
func (h *heldGrants) find(needed scope) grant {
	h.mu.Lock()
	defer h.mu.Unlock()
	if needed.task != "" {
		return h.byTask[needed.task]
	}
	return h.byTenant[needed.tenant]
}

// replace drops a tenant's grant that was refused, and reports whether there is another task's to try.
func (h *heldGrants) replace(refused grant) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byTask[refused.task].text == refused.text {
		delete(h.byTask, refused.task)
	}
	var newest grant
	for _, g := range h.byTask {
		if g.tenant == refused.tenant && g.issued.After(newest.issued) {
			newest = g
		}
	}
	h.byTenant[refused.tenant] = newest
	return newest.text != ""
}

// show adds the grants that each of an executor's requests needs.
func (h *heldGrants) show(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	scopes := scopesOf(request)
	for {
		var g grant
		pairs := make([]string, 0, 2*len(scopes))
		for _, needed := range scopes {
			g = h.find(needed)
			pairs = append(pairs, grantHeader, g.text)
		}
		err := invoke(metadata.AppendToOutgoingContext(ctx, pairs...), method, request, reply, conn, opts...)
		// A tenant's latest grant lapses after its task ends, while a long command of another task may still be running.
		anyTaskWillDo := len(scopes) == 1 && scopes[0].task == "" && g.text != ""
		if !errors.Is(err, errNoGrant) || !anyTaskWillDo || !h.replace(g) {
			return err
		}
	}
}
