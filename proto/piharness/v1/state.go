package harnessv1

// Ended reports whether a task in this state has succeeded, failed or been cancelled.
func (s TaskState) Ended() bool {
	return s == TaskState_TASK_STATE_SUCCEEDED || s == TaskState_TASK_STATE_FAILED || s == TaskState_TASK_STATE_CANCELLED
}
