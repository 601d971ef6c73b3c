// Package s3server runs SeaweedFS on loopback, as a real S3 server for tests. `scripts/need weed` installs it.
package s3server

import (
	"crypto/rand"
	"net"
	"net/url"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/test/fleet"
)

// Bucket is the name of the server's one bucket.
const Bucket = "files"

// Server stops when its test ends.
type Server struct {
	*fleet.Process
	// URL is a value for PI_HARNESS_BUCKET_URL, with the key in it.
	URL    url.URL
	Client *minio.Client
}

// Start returns once the bucket takes objects.
func Start(t testing.TB) *Server {
	program, err := exec.LookPath("weed")
	require.NoError(t, err, "run scripts/need weed, and put .tools/bin on PATH")
	dir, address, secret := t.TempDir(), fleet.FreeAddress(), rand.Text()
	process := &fleet.Process{
		Name: "seaweedfs", Address: address, LogPath: filepath.Join(dir, "log"),
		Env: []string{"HOME=" + dir, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=" + secret},
		Args: []string{
			program, "-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
			"-master.volumeSizeLimitMB=256", "-volume.max=64", "-s3", "-s3.port=" + portOf(address), "-s3.port.iceberg=0",
		},
	}
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		process.Args = append(process.Args, "-"+flag+"="+portOf(fleet.FreeAddress()))
	}
	t.Cleanup(process.Kill)
	require.NoError(t, process.Start())
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4("test", secret, "")})
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_ = client.MakeBucket(t.Context(), Bucket, minio.MakeBucketOptions{}) // An earlier try may have made it.
		_, err := client.FPutObject(t.Context(), Bucket, "ready", process.LogPath, minio.PutObjectOptions{})
		assert.NoError(c, err)
	}, 2*time.Minute, 100*time.Millisecond)
	return &Server{
		Process: process, Client: client,
		URL: url.URL{Scheme: "http", User: url.UserPassword("test", secret), Host: address, Path: "/" + Bucket + "/blobs"},
	}
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// Objects counts those under URL.
func (s *Server) Objects(t testing.TB) (count int) {
	for object := range s.Client.ListObjectsIter(t.Context(), Bucket, minio.ListObjectsOptions{Prefix: "blobs/", Recursive: true}) {
		require.NoError(t, object.Err)
		count++
	}
	return count
}
