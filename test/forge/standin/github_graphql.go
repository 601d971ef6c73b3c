package standin

import (
	"encoding/json"
	"maps"
	"net/http"

	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/validator"
)

// serveGraph checks a query against GitHub's schema, and runs it if it is one of the three that the stand-in knows.
func (g *GitHub) serveGraph(w http.ResponseWriter, r *http.Request) {
	c := &call{Request: r, header: w.Header()}
	if err := json.NewDecoder(r.Body).Decode(&c.body); err != nil {
		return
	}
	variables, _ := c.body["variables"].(object)
	field, err := checkQuery(c.text("query"), variables)
	if err != nil {
		g.t.Errorf("a query breaks GitHub's GraphQL schema: %v", err)
		http.Error(w, "bad query", http.StatusBadRequest)
		return
	}
	g.mu.Lock()
	status, reply := g.answer(c, func(c *call) (int, any) { return http.StatusOK, g.runQuery(c, field, field.ArgumentMap(variables)) })
	g.mu.Unlock()
	g.count(status)
	w.WriteHeader(status)
	_, _ = w.Write(encode(reply))
}

// checkQuery returns the first field that a valid query asks for.
func checkQuery(query string, variables object) (*ast.Field, error) {
	schema, err := graphSchema()
	if err != nil {
		return nil, err
	}
	document, problems := gqlparser.LoadQueryWithRules(schema, query, nil)
	if len(problems) > 0 {
		return nil, problems
	}
	_, err = validator.VariableValues(schema, document.Operations[0], variables)
	return document.Operations[0].SelectionSet[0].(*ast.Field), err
}

func graphError(kind, message string) object {
	return object{"errors": []any{object{"type": kind, "message": message}}}
}

func (g *GitHub) runQuery(c *call, field *ast.Field, arguments object) object {
	switch field.Name {
	case "nodes":
		return g.nodes(c, field, arguments["ids"].([]any))
	case "convertPullRequestToDraft", "markPullRequestReadyForReview":
		if g.options.NoDrafts {
			return graphError("UNPROCESSABLE", noDrafts)
		}
		r, pull, _ := g.node(arguments["input"].(object)["pullRequestId"])
		if pull == nil {
			return graphError("NOT_FOUND", "Could not resolve to a node")
		}
		pull.draft = field.Name == "convertPullRequestToDraft"
		g.touch(r, pull)
		return object{"data": object{field.Name: object{"clientMutationId": nil}}}
	}
	g.t.Errorf("the stand-in does not serve the GraphQL field %s", field.Name)
	return nil
}

func (g *GitHub) nodes(c *call, field *ast.Field, ids []any) object {
	if len(ids) > 100 {
		return graphError("ARGUMENT_LIMIT", "You may not provide more than 100 node ids")
	}
	reply, nodes := object{}, make([]any, len(ids))
	for at, id := range ids {
		switch _, i, n := g.node(id); {
		case n != nil:
			nodes[at] = selected(field.SelectionSet, object{"id": id, "lastEditedAt": inSeconds(n.edited), "viewerDidAuthor": n.author == c.self, "isMinimized": n.hidden})
		case i != nil:
			nodes[at] = selected(field.SelectionSet, object{"id": id, "lastEditedAt": inSeconds(i.edited), "viewerDidAuthor": i.author == c.self})
		default:
			reply = graphError("NOT_FOUND", "Could not resolve to a node")
		}
	}
	reply["data"] = object{"nodes": nodes}
	return reply
}

// selected returns only the fields that were asked for.
func selected(selections ast.SelectionSet, all object) object {
	some := object{}
	for _, selection := range selections {
		switch selection := selection.(type) {
		case *ast.Field:
			if value, ok := all[selection.Name]; ok {
				some[selection.Alias] = value
			}
		case *ast.InlineFragment:
			maps.Copy(some, selected(selection.SelectionSet, all))
		}
	}
	return some
}

// node finds an item, or a note and its item.
func (g *GitHub) node(id any) (*repo, *item, *note) {
	for _, r := range g.repos {
		for _, i := range r.items {
			if n := find(i.notes, func(n *note) bool { return nodeID(n.id) == id }); n != nil || nodeID(i.id) == id {
				return r, i, n
			}
		}
	}
	return nil, nil, nil
}
