package manifest

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/text/encoding/unicode"
)

func TestParse(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"package.json", `{"dependencies": {"a": "^1", "b": "npm:@s/c@2", "d": "file:../d"}, "devDependencies": {"e": "catalog:"}, "packageManager": "pnpm@9.1.0+sha"}`,
			"@s/c2 a^1 e pnpm=9.1.0"},
		{"package-lock.json", `{"packages": {"": {}, "node_modules/a/node_modules/@s/b": {"version": "1.0.0"}, "node_modules/x": {"name": "y", "version": "2.0.0"}, "node_modules/w": {"link": true}}}`,
			"@s/b=1.0.0 y=2.0.0"},
		{"npm-shrinkwrap.json", `{"dependencies": {"a": {"version": "1.0.0", "dependencies": {"b": {"version": "2.0.0"}}}}}`, "a=1.0.0 b=2.0.0"},
		{"yarn.lock", "\"@s/a@^1\", \"@s/a@^1.1\":\n  version \"1.2.0\"\n\n\"x@npm:y@^2\":\n  version \"2.0.0\"\n\n\"b@npm:^3\":\n  version: 3.0.0\n\n\"w@workspace:.\":\n  version: 0.0.0\n",
			"@s/a=1.2.0 b=3.0.0 y=2.0.0"},
		{"pnpm-lock.yaml", "packages:\n  /a/1.0.0_x@1:\n    dev: true\n  /@s/b@2.0.0(c@1):\n    dev: true\n  '@s/d@3.0.0':\n    dev: true\n  e@4.0.0: {}\n", "@s/b=2.0.0 @s/d=3.0.0 a=1.0.0 e=4.0.0"},
		{"bun.lock", "{\n  \"packages\": {\n    \"a/b\": [\"@s/b@1.0.0\", \"\", {}],\n  }\n}", "@s/b=1.0.0"},
		{"requirements/dev.txt", "-r base.txt\n# no\nA_b[x]>=1 ; python_version<'4'  # why\nc==2 \\\n    --hash=sha256:00\nd @ https://example.com/d.whl\n./local\n", "a-b>=1 c==2"},
		{"setup.py", "setup(name='no', install_requires=['a>=1', # 'no'\n \"b[x]\"], extras_require={'test': ['c']}, packages=['no'])", "a>=1 b c"},
		{"setup.cfg", "[metadata]\nname = no\n[options]\ninstall_requires =\n    a>=1\n[options.extras_require]\ntest = b\n", "a>=1 b"},
		{"tox.ini", "[testenv]\ndeps =\n    py3{9,10}: a<2\ncommands =\n    no\n", "a<2"},
		{"pyproject.toml", "[build-system]\nrequires = ['a']\n[project]\nkeywords = ['no']\ndependencies = ['b>1']\n[project.optional-dependencies]\nx = ['c']\n" +
			"[dependency-groups]\ny = ['d', {include-group = 'x'}]\n[tool.poetry.group.dev.dependencies]\npython = '^3'\ne = {version = '^2', extras = ['no']}\n", "a b>1 c d e^2"},
		{"uv.lock", "[[package]]\nname = 'a'\nversion = '1'\n[[package]]\nname = 'own'\nsource = {editable = '.'}\n", "a=1"},
		{"Pipfile.lock", `{"_meta": {"hash": {"sha256": "x"}}, "default": {"a": {"version": "==1"}}}`, "a=1"},
		{"go.mod", "module m\nrequire a.com/b v1.0.0\nreplace a.com/b => c.com/d v1.1.0\n", "a.com/b=v1.0.0 c.com/d=v1.1.0"},
		{"go.sum", "a.com/b v1.0.0/go.mod h1:x\n", "a.com/b=v1.0.0"},
		{"Cargo.toml", "[dependencies]\nA = '1'\nx = {package = 'b', version = '2'}\nown = {path = '..'}\n[target.'cfg(unix)'.dev-dependencies]\nc = '3'\n", "a1 b2 c3"},
		{"Cargo.lock", "[[package]]\nname = 'a'\nversion = '1.0.0'\nsource = 'registry+x'\n[[package]]\nname = 'own'\n", "a=1.0.0"},
		{"pom.xml", `<?xml version="1.0" encoding="ISO-8859-1"?><project><groupId>g</groupId><artifactId>own</artifactId><properties><v>2</v></properties>
			<dependencies><dependency><groupId>${project.groupId}</groupId><artifactId>a</artifactId><version>${v}</version>
			<exclusions><exclusion><groupId>no</groupId><artifactId>no</artifactId></exclusion></exclusions></dependency>
			<dependency><groupId>${unknown}</groupId><artifactId>${unknown}</artifactId></dependency></dependencies>
			<build><plugins><plugin><groupId>p</groupId><artifactId>b</artifactId></plugin></plugins></build></project>`, "g:a=2 p:* p:b"},
	} {
		forms := []string{c.text, "\ufeff" + strings.ReplaceAll(c.text, "\n", "\r\n")}
		if strings.HasSuffix(c.file, ".txt") {
			wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(c.text)
			forms = append(forms, wide)
		}
		for _, text := range forms {
			var found []string
			for _, need := range Parse("some/folder/"+c.file, []byte(text)) {
				if !need.Elsewhere {
					found = append(found, strings.TrimSuffix(need.Name+need.Range+"="+need.Version, "="))
				}
			}
			slices.Sort(found)
			assert.Equal(t, c.want, strings.Join(found, " "), c.file)
		}
		for cut := range c.text {
			assert.NotPanics(t, func() { Parse(c.file, []byte(c.text[:cut])) })
		}
	}
}
