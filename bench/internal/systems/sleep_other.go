//go:build !linux

package systems

import "time"

func sleepUntil(due time.Time) { time.Sleep(time.Until(due)) }
