// Command images makes one container image without a daemon, and writes it to an archive or a registry.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// user is numeric, so that a kubelet can tell that it is not root.
const user = "65532:65532"

var credentials = remote.WithAuthFromKeychain(authn.DefaultKeychain)

type recipe struct {
	name, arch, base, debian, entrypoint, archive string
	add, env                                      []string
	push                                          bool
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	var r recipe
	flags := flag.NewFlagSet("images", flag.ExitOnError)
	flags.StringVar(&r.name, "name", "", "the image's name and tag")
	flags.StringVar(&r.arch, "arch", runtime.GOARCH, "the image's architecture")
	flags.StringVar(&r.base, "base", "", "an image in a registry, or an archive FILE.tar, to build on")
	flags.StringVar(&r.debian, "debian", "", "installed Debian packages to copy in, with what they depend on")
	flags.Func("add", "`SOURCE=PATH`: a file or folder to copy in", func(v string) error { r.add = append(r.add, v); return nil })
	flags.Func("env", "`NAME=VALUE`: a variable to set", func(v string) error { r.env = append(r.env, v); return nil })
	flags.StringVar(&r.entrypoint, "entrypoint", "", "the program to start")
	flags.StringVar(&r.archive, "archive", "", "a file to write the image to")
	flags.BoolVar(&r.push, "push", false, "push the image, with the credentials of `docker login`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if r.archive == "" && !r.push {
		return errors.New("say where the image goes, with -archive or -push")
	}
	tag, err := name.NewTag(r.name)
	if err != nil {
		return fmt.Errorf("%q is not an image name: %w", r.name, err)
	}
	image, err := r.build()
	if err != nil {
		return err
	}
	if r.archive != "" {
		if err := tarball.WriteToFile(r.archive, tag, image); err != nil {
			return err
		}
	}
	if r.push {
		return remote.Write(tag, image, credentials)
	}
	return nil
}

func (r recipe) build() (v1.Image, error) {
	image, err := r.openBase()
	if err != nil {
		return nil, fmt.Errorf("read the base image %s: %w", r.base, err)
	}
	if r.debian != "" {
		if r.arch != runtime.GOARCH {
			return nil, fmt.Errorf("this machine's packages are not for %s: name a base image", r.arch)
		}
		files, err := debianFiles(strings.Fields(r.debian))
		if err != nil {
			return nil, err
		}
		image, err = withLayer(image, files)
		if err != nil {
			return nil, err
		}
	}
	if len(r.add) > 0 {
		files, err := copies(r.add)
		if err != nil {
			return nil, err
		}
		image, err = withLayer(image, files)
		if err != nil {
			return nil, err
		}
	}
	return r.configure(image)
}

func (r recipe) openBase() (v1.Image, error) {
	switch {
	case r.base == "":
		return empty.Image, nil
	case strings.HasSuffix(r.base, ".tar"):
		return tarball.ImageFromPath(r.base, nil)
	}
	reference, err := name.ParseReference(r.base)
	if err != nil {
		return nil, err
	}
	return remote.Image(reference, credentials, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: r.arch}))
}

func withLayer(image v1.Image, files tree) (v1.Image, error) {
	// Registries refuse a manifest of one format with layers of the other.
	format, err := image.MediaType()
	if err != nil {
		return nil, err
	}
	layerFormat := types.DockerLayer
	if format == types.OCIManifestSchema1 {
		layerFormat = types.OCILayer
	}
	layer, err := tarball.LayerFromOpener(files.open, tarball.WithMediaType(layerFormat), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// configure keeps the base's variables, which locate its toolchain.
func (r recipe) configure(image v1.Image) (v1.Image, error) {
	file, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	if file.Architecture != "" && file.Architecture != r.arch {
		return nil, fmt.Errorf("the base image %s is for %s, not %s: choose another, or another architecture", r.base, file.Architecture, r.arch)
	}
	file = file.DeepCopy()
	file.OS, file.Architecture = "linux", r.arch
	file.Config.User, file.Config.Cmd, file.Config.Entrypoint = user, nil, strings.Fields(r.entrypoint)
	for _, setting := range r.env {
		variable, _, _ := strings.Cut(setting, "=")
		others := slices.DeleteFunc(file.Config.Env, func(old string) bool { return strings.HasPrefix(old, variable+"=") })
		file.Config.Env = append(others, setting)
	}
	return mutate.ConfigFile(image, file)
}
