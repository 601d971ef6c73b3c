// Package simulation tests the pipeline and session machines together, in a world with no I/O whose scheduling,
// crashes and agents are all chosen by a seed. It has no code but its tests.
package simulation
