// Package bucket stores objects in an S3-compatible bucket.
package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Variable names the bucket of a server, and of the commands that read its database.
const Variable = "PI_HARNESS_BUCKET_URL"

// ErrMissing means that the bucket answered, and has no such object.
var ErrMissing = errors.New("the bucket has no such object")

// Bucket is one folder of a bucket. It is safe for concurrent use.
type Bucket struct {
	client       *minio.Client
	name, folder string
}

// Open takes https://HOST/BUCKET[/FOLDER][?region=REGION], and does not connect. An empty address gives nil.
// The key is the address's user and password, or else is found where AWS's own tools look for one.
func Open(address string) (*Bucket, error) {
	address = strings.TrimSpace(address)
	if address == "" {
		return nil, nil
	}
	// The address may hold a key, so no error quotes it.
	malformed := errors.New(Variable + " is malformed: write https://HOST/BUCKET or https://HOST/BUCKET/FOLDER, " +
		"such as https://s3.eu-west-1.amazonaws.com/my-bucket, and percent-encode any key in it")
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || strings.Contains(u.Path, "@") {
		return nil, malformed
	}
	name, folder, _ := strings.Cut(strings.Trim(u.Path, "/"), "/")
	key := credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.IAM{}})
	if secret, given := u.User.Password(); given {
		key = credentials.NewStaticV4(u.User.Username(), secret, "")
	}
	// The checkpoint service's callers repeat what fails.
	client, err := minio.New(u.Host, &minio.Options{Creds: key, Secure: u.Scheme == "https", Region: u.Query().Get("region"), MaxRetries: 2})
	if err != nil || name == "" {
		return nil, malformed
	}
	return &Bucket{client: client, name: name, folder: folder}, nil
}

// Put returns once the object is durable.
func (b *Bucket) Put(ctx context.Context, name string, data []byte) error {
	_, err := b.client.PutObject(ctx, b.name, path.Join(b.folder, name), bytes.NewReader(data), int64(len(data)),
		minio.PutObjectOptions{SendContentMd5: true, DisableContentSha256: true})
	return b.explain("write", name, err)
}

// Get reads a whole object.
func (b *Bucket) Get(ctx context.Context, name string) ([]byte, error) {
	body, info, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, path.Join(b.folder, name), minio.GetObjectOptions{})
	if err != nil {
		return nil, b.explain("read", name, err)
	}
	defer func() { _ = body.Close() }()
	data := bytes.NewBuffer(make([]byte, 0, info.Size+bytes.MinRead))
	_, err = io.Copy(data, body)
	return data.Bytes(), b.explain("read", name, err)
}

// Delete succeeds if there is no such object.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	err := b.explain("delete", name, b.client.RemoveObject(ctx, b.name, path.Join(b.folder, name), minio.RemoveObjectOptions{}))
	if errors.Is(err, ErrMissing) {
		return nil
	}
	return err
}

func (b *Bucket) explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = ErrMissing
	}
	return fmt.Errorf("%s %s in the bucket %s: %w", verb, path.Join(b.folder, name), b.name, err)
}

// IsRefusal reports whether an error is one that waiting cannot cure, such as a wrong key or a bucket that does not exist.
func IsRefusal(err error) bool {
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	code := answer.StatusCode
	return answered && code < http.StatusInternalServerError && code != http.StatusTooManyRequests && answer.Code != "RequestTimeout"
}
