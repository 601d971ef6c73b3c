// Package simulation tests the pipeline and session machines together, in a world with no I/O whose scheduling,
// crashes and agents are all chosen by a seed. It has no code but its tests.
//
// The files in testdata are scenarios. Each command (task, pause, cancel, resume, steer, approve, reject, continue, sync)
// runs the world until it rests, and prints the turns that were sent and how the task stands.
// These arguments go with any of them:
//
//	until=EVENT            stop once an event of this type is committed
//	crash=(EVENT, ...)     kill the process that is about to commit each of these, in turn
//	heard=(SESSION, TEXT)  require that the session was told the text
//
// An input line "AGENT [TEXT]: TOOL ARGUMENTS" scripts the agent's reply to a message that holds TEXT, or without the
// brackets its every reply. Other lines are configuration. Unscripted, a reviewer approves, and any other agent writes
// the file that its spec gives as "PATH CONTENT".
package simulation
