package pipeline

// abandonedSessions returns the sessions whose work was given up: timed out, failed, rolled back, or part of a handoff
// that was. Their files are dropped, but what they did outside their workspaces stands.
func (p *Pipeline) abandonedSessions() (abandoned []*session) {
	for _, s := range p.sessions {
		given := s.node.session != s
		for n := s.node; n != nil && !given; n = n.parent {
			given = n.phase == failed || n.phase == dropped
		}
		if given {
			abandoned = append(abandoned, s)
		}
	}
	return abandoned
}
