package pipeline

// maxIdle is how many of a crew's goroutines may wait for work.
const maxIdle = 512

// A crew runs each task at once, on the goroutine that was freed last. That is
// mostly the one that has just made room for the task, so nothing need be woken,
// and its stack is grown already. The Worker's mutex guards it.
type crew struct {
	idle []member
	// wanted says that more tasks may come.
	wanted bool
}

// A member is one of a crew's goroutines. It holds the task that it does next.
type member chan task

type task struct {
	stage  func(*Worker, *run)
	worker *Worker
	run    *run
}

func (c *crew) do(t task) {
	var m member
	if last := len(c.idle) - 1; last >= 0 {
		m, c.idle = c.idle[last], c.idle[:last]
	} else {
		m = make(member, 1)
		go m.work()
	}
	t.run.member = m
	t.run.queue.partition.tasks.Add(1)
	m <- t
}

func (m member) work() {
	for t := range m {
		p := t.run.queue.partition
		t.stage(t.worker, t.run)
		p.tasks.Done()
	}
}

// free takes back a member whose task is about to end. Each task calls it once.
func (c *crew) free(m member) {
	if c.wanted && len(c.idle) < maxIdle {
		c.idle = append(c.idle, m)
	} else {
		close(m)
	}
}

// dismiss ends the idle members now, and the others with their tasks.
func (c *crew) dismiss() {
	for _, m := range c.idle {
		close(m)
	}
	*c = crew{}
}
