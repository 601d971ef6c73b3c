//go:build long

package registry

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCargo(t *testing.T) {
	story{
		project: files{"Cargo.toml": "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\noldroot = '1'\n", "src/lib.rs": ""},
		add:     "cargo add newroot && cargo fetch", asksFor: "crates:newroot", install: "cargo check --locked",
		lockFile: "Cargo.lock", locked: "registry+https://github.com/rust-lang/crates.io-index",
	}.play(t)
}

// Maven resolves a build's extensions with no plugin, which the mock would lack.
func TestMaven(t *testing.T) {
	extension := func(name string) string {
		return "<extension><groupId>com.example</groupId><artifactId>" + name + "</artifactId><version>1.0.0</version></extension>"
	}
	pom := func(extensions string) files {
		return files{"pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>app</groupId><artifactId>app</artifactId><version>1</version>" +
			"<build><extensions>" + extensions + "</extensions></build></project>"}
	}
	r := newRig(t, pom(extension("oldroot")))
	r.registry.Put("/maven/org/codehaus/plexus/plexus-utils/1.1/plexus-utils-1.1.jar", "PK\x05\x06"+string(make([]byte, 18)))
	writeFiles(t, r.dir, pom(extension("oldroot")+extension("newroot")))
	output, refused, err := r.run("mvn -B validate")
	require.Error(t, err, output)
	require.Equal(t, []string{"maven:com.example:newroot"}, refused, output)
	require.NotContains(t, r.registry.Heard(), "newroot")

	r.approved = refused
	r.restart()
	r.succeeds("mvn -B validate && ls $HOME/.m2/repository/com/example/newleaf/1.0.0/*.jar $HOME/.m2/repository/com/example/oldleaf/1.0.0/*.jar")
}
