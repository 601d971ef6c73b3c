package manifest

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"regexp"
	"strings"

	"golang.org/x/net/html/charset"
)

// Inherited marks the parent of a project that is built here. Its plugins and test dependencies are needed too.
const Inherited = "inherited"

// Element is a node of an XML document.
type Element struct {
	XMLName  xml.Name
	Text     string    `xml:",chardata"`
	Children []Element `xml:",any"`
}

// ParseXML returns as much of a document as can be read.
func ParseXML(text []byte) Element {
	var root Element
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.Strict, decoder.Entity, decoder.CharsetReader = false, xml.HTMLEntity, charset.NewReaderLabel
	_ = decoder.Decode(&root)
	return root
}

// Child returns the element at a path of names below e, or an empty one.
func (e Element) Child(names ...string) Element {
	if len(names) == 0 {
		return e
	}
	for _, child := range e.Children {
		if child.XMLName.Local == names[0] {
			return child.Child(names[1:]...)
		}
	}
	return Element{}
}

// Value returns the text of Child.
func (e Element) Value(names ...string) string { return strings.TrimSpace(e.Child(names...).Text) }

// POM is a Maven project's description followed by those of its ancestors, as far as they are known.
type POM []Element

var property = regexp.MustCompile(`\$\{([^}]*)\}`)

// expand fills in properties, and leaves * for any that is unknown.
func (p POM) expand(text string) string {
	const deepest, longest = 5, 256
	for range deepest {
		text = property.ReplaceAllStringFunc(text, func(reference string) string {
			value := p.property(reference[2 : len(reference)-1])
			return value[:min(len(value), longest)]
		})
		text = text[:min(len(text), longest)]
	}
	return text
}

func (p POM) property(name string) string {
	for _, project := range p {
		if value := project.Value("properties", name); value != "" {
			return value
		}
	}
	field := strings.Split(strings.TrimPrefix(strings.TrimPrefix(name, "project."), "pom."), ".")
	return cmp.Or(p[0].Value(field...), p[0].Child("parent").Value(field...), "*")
}

func (p POM) need(e Element, defaultGroup string) (Need, bool) {
	group, artifact := p.expand(cmp.Or(e.Value("groupId"), defaultGroup)), p.expand(e.Value("artifactId"))
	need := Need{Package: Package{Maven, group + ":" + artifact}}
	if version := p.expand(e.Value("version")); !strings.ContainsAny(version, "*[(") {
		need.Version = version
	}
	return need, group != "" && artifact != "" && !strings.Contains(group, "*")
}

// Parent returns the parent of the last project in p.
func (p POM) Parent() (Need, bool) { return p.need(p[len(p)-1].Child("parent"), "") }

// Needs returns what Maven fetches for whoever depends on the project or, if built is set, in order to build it.
func (p POM) Needs(built bool) []Need {
	var needs []Need
	managed := map[Package]string{}
	var walk func(e Element, under string)
	walk = func(e Element, under string) {
		name := e.XMLName.Local
		isPlugin, isManaged := name == "plugin", strings.Contains(under, "Management/")
		if name == "exclusions" || !built && (name == "build" || name == "reporting") {
			return
		}
		for _, child := range e.Children {
			walk(child, under+name+"/")
		}
		need, ok := p.need(e, map[bool]string{true: "org.apache.maven.plugins"}[isPlugin])
		if !ok || under == "" {
			return
		}
		switch scope := e.Value("scope"); {
		case name == "parent" && built:
			need.Extras = Inherited
		case scope == "import":
		case strings.Contains(under, "dependencyManagement/"):
			managed[need.Package] = cmp.Or(managed[need.Package], need.Version)
			return
		case !built && (scope == "test" || scope == "provided" || e.Value("optional") == "true"):
			return
		}
		need.Optional = isManaged || strings.Contains(under, "profile/") || strings.Contains(under, "reporting/")
		needs = append(needs, need)
		if group, _, _ := strings.Cut(need.Name, ":"); isPlugin {
			// Plugins fetch their own helpers as they run, such as JaCoCo's agent.
			needs = append(needs, Need{Package: Package{Maven, group + ":*"}, Optional: true})
		}
	}
	for _, project := range p {
		walk(project, "")
	}
	for i, need := range needs {
		needs[i].Version = cmp.Or(need.Version, managed[need.Package])
	}
	return needs
}

func parseProjectPOM(text []byte) []Need { return POM{ParseXML(text)}.Needs(true) }
