package console

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func bearing(secret string) *http.Request {
	return &http.Request{Header: http.Header{"Authorization": {"Bearer " + secret}}}
}

func TestALinkWorksOnceAndNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		links := newLinks()
		code := func() string {
			link, err := links.issue(bearing("the-token"))
			require.NoError(t, err)
			return strings.TrimPrefix(link.(map[string]string)["path"], "/#sign-in=")
		}
		used, late := code(), code()
		session, err := links.redeem(bearing(used))
		require.NoError(t, err)
		require.Equal(t, map[string]string{"token": "the-token"}, session)
		for _, bad := range []string{used, "", "the-token"} {
			_, err = links.redeem(bearing(bad))
			require.ErrorContains(t, err, "used or has expired")
		}

		for range mostLinks - 1 {
			code()
		}
		_, err = links.issue(bearing("the-token"))
		require.ErrorContains(t, err, "unused sign-in links")
		_, err = links.issue(bearing("another-token"))
		require.NoError(t, err)

		time.Sleep(linkLife + time.Second)
		_, err = links.redeem(bearing(late))
		require.Error(t, err)
		code()
		require.Len(t, links.byCode, 1)
	})
}
