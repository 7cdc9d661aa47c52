package share

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

const capacity = 1024

// fill has key take all that it may, and returns how much that was.
func fill(l *Ledger, key Key) (taken int) {
	for ; l.Admits(key); taken++ {
		l.Add(key, 1)
	}
	return taken
}

func TestAHolderAloneTakesItsDocumentedPart(t *testing.T) {
	for key, percent := range map[Key]int{{"n", "", ""}: 70, {"n", "f", ""}: 56, {"n", "f", "a"}: 45} {
		if got := (100*fill(NewLedger(capacity), key) + capacity/2) / capacity; got != percent {
			t.Errorf("%v took %d%%, want %d%%", key, got, percent)
		}
	}
}

func TestNoNumberOfHoldersShutsOutANewcomerAboveThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := NewLedger(capacity)
		namespaces := rapid.IntRange(1, 12).Draw(t, "namespaces")
		flows := rapid.SampledFrom([]int{1, 1000}).Draw(t, "flows")
		for range rapid.IntRange(1, 1500).Draw(t, "holders") {
			draw := func(n int) string { return fmt.Sprint(rapid.IntRange(0, n-1).Draw(t, "name")) }
			fill(l, Key{draw(namespaces), draw(flows), draw(1000)})
		}
		if !l.Admits(Key{"new", "new", "new"}) || flows == 1 && !l.Admits(Key{"0", "new", "new"}) {
			t.Fatalf("no room for a newcomer, with %d of %d taken", l.Total(), capacity)
		}
	})
}

func TestEvenASmallCapacityKeepsRoomForAnotherNamespace(t *testing.T) {
	for capacity := int64(3); capacity < 100; capacity++ {
		l := NewLedger(capacity)
		for holder := range 200 {
			fill(l, Key{"n", fmt.Sprint(holder % 20), fmt.Sprint(holder)})
		}
		if !l.Admits(Key{"other", "f", "a"}) {
			t.Errorf("one namespace has taken %d of %d", l.Total(), capacity)
		}
	}
}

func TestAStuckAccountLeavesItsFlowOpenToTheOthers(t *testing.T) {
	l := NewLedger(capacity)
	fill(l, Key{"n", "f", "stuck"})
	if got := fill(l, Key{"n", "f", "other"}); got < capacity/16 {
		t.Errorf("the other account got %d", got)
	}
}

func TestAdmitsAnyNeverHidesAnAccountThatIsAdmitted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := NewLedger(rapid.Int64Range(1, 2000).Draw(t, "capacity"))
		name := rapid.SampledFrom([]string{"a", "b", "c"})
		for range 20 {
			key := Key{name.Draw(t, "namespace"), name.Draw(t, "flow"), name.Draw(t, "account")}
			if l.Admits(key) && !l.AdmitsAny(Key{Namespace: key.Namespace, Flow: key.Flow}) {
				t.Fatalf("%v is admitted, and its flow is not", key)
			}
			l.Add(key, rapid.Int64Range(0, 200).Draw(t, "amount"))
		}
	})
}

func TestWhatIsGivenBackIsForgotten(t *testing.T) {
	l, key := NewLedger(capacity), Key{"n", "f", "a"}
	l.Add(key, -int64(fill(l, key)))
	if len(l.all.within) > 0 || l.Total() != 0 {
		t.Errorf("%v are left, of %d in all", l.all.within, l.Total())
	}
}

func TestTurnsGoByNamespaceThenFlowThenAccount(t *testing.T) {
	var line Turns
	for _, key := range []Key{{"a", "f", "1"}, {"a", "f", "2"}, {"a", "f", "3"}, {"a", "g", ""}, {"b", "f", ""}, {"a", "f", "1"}} {
		line.Join(key)
	}
	got := ""
	for range 12 {
		key, _ := line.Next()
		line.Join(key)
		got += " " + key.Namespace + key.Flow + key.Account
	}
	if want := " af1 bf ag bf af2 bf ag bf af3 bf ag bf"; got != want {
		t.Errorf("got%s, want%s", got, want)
	}
}

func TestAHolderThatIsPassedOverKeepsItsPlace(t *testing.T) {
	var line Turns
	first, second, closed := Key{"n", "f", "1"}, Key{"n", "f", "2"}, Key{"n", "closed", "1"}
	for _, key := range []Key{closed, first, second} {
		line.Join(key)
	}
	got, _ := line.NextIf(func(flow Key) bool { return flow.Flow != "closed" }, func(key Key) bool { return key != first })
	line.Join(got)
	for _, want := range []Key{second, closed, first, second, {}} {
		if got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
		got, _ = line.Next()
	}
}
