package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// unwanted are dependencies that serve only installation, or Postgres's optional JIT compiler.
	unwanted = regexp.MustCompile(`^(dpkg|debconf|adduser|passwd|ucf|locales.*|ssl-cert|postgresql(-client)?-common|usrmerge|libllvm.*)$`)
	// leftOut has /etc because what is there is this machine's own: its proxies, its users and its authorities.
	leftOut = regexp.MustCompile(`^/(etc|var|run|tmp|root|home|dev|proc|sys|boot|usr/share/(man|info|locale|lintian|doc))(/|$)`)
)

const (
	users  = "root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\nnonroot:x:65532:65532::/tmp:/bin/sh\n"
	groups = "root:x:0:\npostgres:x:999:\nnonroot:x:65532:\n"
)

type debianPackage struct {
	// id includes the architecture.
	id, version string
	depends     []string
}

// debianFiles makes a root file system out of packages that are installed on this machine.
func debianFiles(wanted []string) (tree, error) {
	installed, err := installedPackages()
	if err != nil {
		return nil, fmt.Errorf("without a base image, images are made from this machine's Debian packages (%w): name one with BASE", err)
	}
	chosen, err := withDependencies(installed, wanted)
	if err != nil {
		return nil, err
	}
	files := tree{}
	for _, p := range chosen {
		if err := files.putPackage(p); err != nil {
			return nil, fmt.Errorf("copy the package %s: %w", p.id, err)
		}
	}
	return files, files.putSettings()
}

// installedPackages lists this architecture's packages under their own names and those that they provide.
func installedPackages() (map[string]*debianPackage, error) {
	arch, err := exec.Command("dpkg", "--print-architecture").Output()
	if err != nil {
		return nil, err
	}
	const format = "${db:Status-Status}\t${Package}\t${Architecture}\t${Version}\t${Pre-Depends},${Depends}\t${Provides}\n"
	listing, err := exec.Command("dpkg-query", "--show", "--showformat", format).Output()
	if err != nil {
		return nil, err
	}
	installed := map[string]*debianPackage{}
	for line := range strings.Lines(string(listing)) {
		f := strings.Split(line, "\t")
		if f[0] != "installed" || f[2] != "all" && f[2] != strings.TrimSpace(string(arch)) {
			continue
		}
		p := &debianPackage{id: f[1] + ":" + f[2], version: f[3], depends: strings.Split(f[4], ",")}
		installed[f[1]] = p
		for provided := range strings.SplitSeq(f[5], ",") {
			if name := packageName(provided); name != "" && installed[name] == nil {
				installed[name] = p
			}
		}
	}
	return installed, nil
}

// packageName reads the name in a relation such as " perl:any (>= 5)".
func packageName(relation string) string {
	name, _, _ := strings.Cut(strings.TrimSpace(relation), " ")
	name, _, _ = strings.Cut(name, ":")
	return name
}

func withDependencies(installed map[string]*debianPackage, wanted []string) ([]*debianPackage, error) {
	var chosen []*debianPackage
	for _, name := range wanted {
		if installed[name] == nil {
			return nil, fmt.Errorf("the package %s is not installed: run `apt-get install %s`, or name a base image with BASE", name, name)
		}
		chosen = append(chosen, installed[name])
	}
	for i := 0; i < len(chosen); i++ {
		for _, choices := range chosen[i].depends {
			for choice := range strings.SplitSeq(choices, "|") {
				name := packageName(choice)
				if p := installed[name]; p != nil {
					if !unwanted.MatchString(name) && !slices.Contains(chosen, p) {
						chosen = append(chosen, p)
					}
					break
				}
			}
		}
	}
	return chosen, nil
}

func (t tree) putPackage(p *debianPackage) error {
	listing, err := exec.Command("dpkg-query", "--listfiles", p.id).Output()
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(string(listing), "\n") {
		if !strings.HasPrefix(name, "/") || name == "/." || leftOut.MatchString(name) && filepath.Base(name) != "copyright" {
			continue
		}
		// A slimmed system lacks some of the files that its packages list.
		if err := t.putHostFile(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// Vulnerability scanners read these.
	name, arch, _ := strings.Cut(p.id, ":")
	t.put("/var/lib/dpkg/status.d/"+name, entry{mode: 0o644,
		text: fmt.Sprintf("Package: %s\nStatus: install ok installed\nArchitecture: %s\nVersion: %s\n", name, arch, p.version)})
	return nil
}

// putHostFile copies one path to where it really is, since /bin and /lib are links into /usr.
func (t tree) putHostFile(name string) error {
	dir, err := filepath.EvalSymlinks(filepath.Dir(name))
	if err != nil {
		return err
	}
	name = filepath.Join(dir, filepath.Base(name))
	return t.putCopy(name, name)
}

// putSettings writes what the packages' install scripts would have.
func (t tree) putSettings() error {
	t.put("/etc/passwd", entry{text: users, mode: 0o644})
	t.put("/etc/group", entry{text: groups, mode: 0o644})
	t.put("/etc/os-release", entry{link: "../usr/lib/os-release"})
	t.put("/tmp", entry{folder: true, mode: 0o1777})
	for name, program := range map[string]string{"awk": "mawk", "which": "which.debianutils"} {
		if _, ok := t["/usr/bin/"+program]; ok {
			t.put("/usr/bin/"+name, entry{link: program})
		}
	}
	for _, name := range []string{"/bin", "/sbin", "/lib", "/lib64"} {
		if link, err := os.Readlink(name); err == nil {
			t.put(name, entry{link: link})
		}
	}
	authorities, err := filepath.Glob("/usr/share/ca-certificates/mozilla/*.crt")
	if err != nil {
		return err
	}
	var bundle []byte
	for _, file := range authorities {
		certificate, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		bundle = append(bundle, certificate...)
	}
	t.put("/etc/ssl/certs/ca-certificates.crt", entry{text: string(bundle), mode: 0o644})
	return nil
}
