package pipeline

import (
	"cmp"
	"time"
)

// A Pause stops runs from starting. An empty Flow or Account stands for all.
type Pause struct {
	Namespace string `json:"namespace"`
	Flow      string `json:"flow,omitempty"`
	Account   string `json:"account,omitempty"`
}

// Covers reports whether p stops an account's runs of a flow.
func (p Pause) Covers(namespace, flow, account string) bool {
	return p.Namespace == namespace && cmp.Or(p.Flow, flow) == flow && cmp.Or(p.Account, account) == account
}

// A LaneStatus is the unfinished work of one flow and account.
type LaneStatus struct {
	Namespace string `json:"namespace"`
	Flow      string `json:"flow"`
	Account   string `json:"account,omitempty"`
	// Backlog counts the unfinished WorkItems, Running among them.
	Backlog int       `json:"backlog"`
	Running int       `json:"running"`
	Oldest  time.Time `json:"oldest"`
	Paused  bool      `json:"paused,omitempty"`
	Held    bool      `json:"held,omitempty"`
	Failing bool      `json:"failing,omitempty"`
	// Trouble is the latest error or reason to wait, unless a success followed it.
	Trouble string `json:"trouble,omitempty"`
	// StalledSince is when the lane last finished anything or was given work,
	// if it has work that ought to be moving. It is zero if all of its work is
	// paused or in a wait that is no fault: a coalescing window, a wait that the
	// flow asked for, or the wait for an absent record. The wait for a turn does
	// not count once the turn has come, and the time before a takeover does.
	StalledSince time.Time `json:"stalledSince,omitzero"`
	// Reading counts the runs that wait for their record.
	Reading int `json:"reading,omitempty"`
	// Retrying counts the objects whose last try failed, and Orphaned those
	// whose flow an edit of the pack has taken away.
	Retrying int `json:"retrying,omitempty"`
	Orphaned int `json:"orphaned,omitempty"`
}

// An ItemStatus is one unfinished WorkItem.
type ItemStatus struct {
	Sequence uint64 `json:"sequence"`
	Flow     string `json:"flow"`
	Branch   string `json:"branch,omitempty"`
	Running  bool   `json:"running,omitempty"`
	Attempts int    `json:"attempts,omitempty"`
	// LastError is also the reason to wait.
	LastError string    `json:"lastError,omitempty"`
	Due       time.Time `json:"due,omitzero"`
}

// An ItemID names a WorkItem: an event has one for each branch.
type ItemID struct {
	Sequence uint64
	Branch   string
}

// A Workload is what one dispatcher has to do.
type Workload struct {
	// Partitions counts those whose work is in Lanes.
	Partitions int `json:"partitions"`
	// Lanes has each flow and account that has unfinished work.
	Lanes []LaneStatus `json:"lanes"`
}
