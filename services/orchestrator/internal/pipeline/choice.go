package pipeline

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// judgesPatchBytes is shared among the finalists. The judge has their whole patches in files.
const judgesPatchBytes = 72 << 10

// Compare runs each candidate's tests on the others: Compared.
type Compare struct {
	Candidates []*harnessv1.Candidate
	Checks     []string
}

// Key implements Effect.
func (Compare) Key() string { return "compare" }

// Compared answers Compare.
func (p *Pipeline) Compared(comparison *harnessv1.AttemptsCompare) {
	ruleOut(comparison)
	p.Keep(comparison.GetSnapshot())
	p.emitFor(p.race.node, comparison)
}

// advanceRace waits for the attempts, and then takes the next step towards a winner.
func (p *Pipeline) advanceRace() Effect {
	r := &p.race
	verified := filter(r.finished(), (*attempt).isVerified)
	if open := r.open(); len(open) > 0 {
		if p.Spec.GetFirst() && len(verified) > 0 {
			p.endAttempt(open[0], machine.Logic(stoppedReason, fmt.Sprintf("Attempt %d was verified first.", earliest(verified).number)))
		}
		return nil
	}
	// Stopped sessions have yet to say what they spent and did.
	if slices.ContainsFunc(p.sessions, func(s *session) bool { return s.active && r.attemptOf(s.node) != nil }) {
		return nil
	}
	candidates := p.candidates()
	switch finalists := finalistsOf(r.comparison); {
	case p.Spec.GetFirst() && len(verified) > 0:
		p.choose(earliest(verified).number, "It was verified first.")
	case len(r.finished()) == 1:
		p.choose(r.finished()[0].number, "It is the only one with a result.")
	case len(verified) == 1:
		p.choose(verified[0].number, "It is the only verified one.")
	case len(candidates) == 1:
		p.choose(candidates[0].GetNumber(), "Others made the same change.")
	case r.comparison == nil:
		return Compare{candidates, p.checks()}
	case len(finalists) == 1:
		p.choose(finalists[0].GetNumber(), "The attempts' tests rule out the others.")
	case r.judge == nil:
		p.emitFor(r.node, &harnessv1.HandoffPlan{
			Parent: r.node.id, Purpose: forJudge, Snapshot: r.comparison.GetSnapshot(), Handoffs: []*harnessv1.Handoff{{Id: "judge", To: config.JudgeKey}},
		})
	case r.judge.settled():
		p.choose(p.judgement(finalists))
	}
	return nil
}

func earliest(attempts []*attempt) *attempt {
	return slices.MinFunc(attempts, func(a, b *attempt) int { return a.state.(accepted).order - b.state.(accepted).order })
}

func (a *attempt) isVerified() bool {
	return a.result.GetProof().GetVerdict() == harnessv1.Verdict_VERDICT_VERIFIED
}

// candidates returns the different results among the verified attempts or, if there are none, among all that finished.
// Their letters follow their content hashes, so that the judge learns nothing from the order.
func (p *Pipeline) candidates() (candidates []*harnessv1.Candidate) {
	attempts := p.race.finished()
	if slices.ContainsFunc(attempts, (*attempt).isVerified) {
		attempts = filter(attempts, (*attempt).isVerified)
	}
	slices.SortStableFunc(attempts, func(a, b *attempt) int { return strings.Compare(a.files, b.files) })
	for i, a := range slices.CompactFunc(attempts, func(a, b *attempt) bool { return a.files == b.files }) {
		candidates = append(candidates, &harnessv1.Candidate{Number: a.number, Letter: string(rune('A' + i)), Snapshot: a.files})
	}
	return candidates
}

func finalistsOf(comparison *harnessv1.AttemptsCompare) []*harnessv1.Candidate {
	return filter(comparison.GetCandidates(), func(c *harnessv1.Candidate) bool { return c.GetRuledOut() == "" })
}

// choose records the winner, drops the other results, and moves the race on with the winner's files.
func (p *Pipeline) choose(number int32, why string) {
	choice := &harnessv1.AttemptsChoose{Winner: number, Reasons: map[int32]string{number: why}}
	routing := &harnessv1.Routing{Transitions: []*harnessv1.Transition{p.race.node.move(toVerify)}}
	for _, a := range p.race.finished() {
		if a.number != number {
			choice.Reasons[a.number] = p.whyLost(a, p.race.attempts[number-1])
			routing.Transitions = append(routing.Transitions, a.move(toDrop))
		}
	}
	event := machine.EventOf(choice)
	event.Parent, event.Routing = p.race.node.eventID, routing
	p.emitEvent(event)
}

func (p *Pipeline) whyLost(loser, winner *attempt) string {
	switch {
	case loser.files == winner.files:
		return fmt.Sprintf("It made the same change as attempt %d.", winner.number)
	case winner.isVerified() && !loser.isVerified():
		return loser.result.GetProof().GetSummary()
	}
	for _, candidate := range p.race.comparison.GetCandidates() {
		if candidate.GetSnapshot() == loser.files && candidate.GetRuledOut() != "" {
			return candidate.GetRuledOut()
		}
	}
	return fmt.Sprintf("Attempt %d was preferred.", winner.number)
}

// judgement reads the judge's answer. Without one, the finalist that fails the fewest tests wins, and then the smallest.
func (p *Pipeline) judgement(finalists []*harnessv1.Candidate) (winner int32, why string) {
	var answer struct{ Winner, Reason string }
	_ = json.Unmarshal([]byte(p.race.judge.summary), &answer) // No finalist has an empty letter.
	for _, candidate := range finalists {
		if candidate.GetLetter() == answer.Winner && is[accepted](p.race.judge) {
			return candidate.GetNumber(), fmt.Sprintf("The judge chose it (%s): %s", legend(finalists), machine.Clip(answer.Reason, statusBytes))
		}
	}
	rank := func(candidate *harnessv1.Candidate) []int32 {
		size := sizeOf(p.race.attempts[candidate.GetNumber()-1].result)
		shared, all := failures(p.race.comparison, candidate.GetNumber())
		changesNothing := 1 - min(size.GetFiles(), 1)
		return []int32{changesNothing, int32(len(shared)), all, size.GetLinesAdded() + size.GetLinesRemoved(), candidate.GetNumber()}
	}
	best := slices.MinFunc(finalists, func(a, b *harnessv1.Candidate) int { return slices.Compare(rank(a), rank(b)) })
	why = "The judge gave no answer, so the fewest failed tests and then the smallest change decided."
	// A reply in the wrong form fails with the whole schema, which tells a person nothing.
	if cause := p.race.judge.failure(); cause.GetReason() != machine.NoAnswer {
		why = strings.TrimSpace(why + " " + machine.Clip(cause.GetMessage(), statusBytes))
	}
	return best.GetNumber(), why
}

// legend lets a person follow the judge's words, which name letters.
func legend(finalists []*harnessv1.Candidate) string {
	var parts []string
	for _, candidate := range finalists {
		parts = append(parts, fmt.Sprintf("%s is attempt %d", candidate.GetLetter(), candidate.GetNumber()))
	}
	return strings.Join(parts, ", ")
}

// judgeAgent can answer only with a finalist's letter.
func (p *Pipeline) judgeAgent() *harnessv1.Agent {
	var letters []string
	for _, candidate := range finalistsOf(p.race.comparison) {
		letters = append(letters, `"`+candidate.GetLetter()+`"`)
	}
	judge := proto.CloneOf(p.plan().GetAgents()[config.JudgeKey])
	judge.AnswerSchema = `{"type":"object","required":["winner","reason"],"properties":{"winner":{"enum":[` + strings.Join(letters, ",") + `]},"reason":{"type":"string"}}}`
	return judge
}

// judgesBrief has no word that an attempt's agents said, and neither their names nor their models.
func (p *Pipeline) judgesBrief() string {
	comparison := p.race.comparison
	letters := map[int32]string{}
	for _, candidate := range comparison.GetCandidates() {
		letters[candidate.GetNumber()] = candidate.GetLetter()
	}
	text := "# Task\n\n" + p.Spec.GetGoal() + section("The user has added", p.said...)
	finalists := finalistsOf(comparison)
	for _, candidate := range finalists {
		result := p.race.attempts[candidate.GetNumber()-1].result
		found := []string{result.GetProof().GetSummary()}
		for _, change := range result.GetProof().GetChangedTests() {
			found = append(found, "It changes what the old test "+change.GetTest()+" demands.")
		}
		for _, cross := range comparison.GetCrossTests() {
			if cross.GetCodeOf() == candidate.GetNumber() {
				found = append(found, describeCrossTest(cross, letters[cross.GetTestsOf()]))
			}
		}
		patch := cmp.Or(machine.Clip(candidate.GetPatch(), judgesPatchBytes/len(finalists)), "It changes nothing.")
		text += section("Candidate "+candidate.GetLetter(), append(bullets(found), "", patch)...)
	}
	return text
}

func describeCrossTest(cross *harnessv1.CrossTest, author string) string {
	var parts []string
	if cross.GetFailed() > 0 {
		parts = append(parts, fmt.Sprintf("It fails %d of %s's tests: %s.", cross.GetFailed(), author, strings.Join(cross.GetFailing(), ", ")))
	}
	if cross.GetNotLoaded() {
		parts = append(parts, fmt.Sprintf("Some of %s's tests did not build, load or finish on its code.", author))
	}
	return cmp.Or(strings.Join(parts, " "), fmt.Sprintf("It passes %s's tests.", author))
}
