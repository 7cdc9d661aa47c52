package letters

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/storetest"
)

func TestMain(m *testing.M) { leak.Check(m) }

type noNotes struct{}

func (noNotes) AddNotes(context.Context, []*pipeline.Note) error { return nil }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func all(t *testing.T, x *Index) (infos []Info) {
	t.Helper()
	check(t, x.Each(t.Context(), math.MaxUint64, func(info Info) error {
		infos = append(infos, info)
		return nil
	}))
	return infos
}

func TestAnIndexPastItsBoundStillFindsAndCountsEveryLetter(t *testing.T) {
	const limit = 8
	queue := NewQueue(storetest.New(t, layout.Layout{}).Client, noNotes{})
	x, other := queue.Index(), queue.Index()
	x.limit = limit
	random, stored, last := rand.New(rand.NewPCG(5, 6)), map[uint64]share.Key{}, uint64(0)
	for range 25 {
		for range random.IntN(12) {
			last++
			letter := storetest.Letter(fmt.Sprint(last))
			letter.Sequence, letter.Namespace = last, fmt.Sprint("n", random.IntN(2))
			letter.Envelope.Account = fmt.Sprint(random.IntN(3))
			check(t, queue.Write(t.Context(), []Failure{{Sequence: last, Letter: letter}}))
			stored[last] = share.Key{Namespace: letter.Namespace, Account: letter.Envelope.Account}
		}
		leaving := slices.DeleteFunc(all(t, x), func(Info) bool { return random.IntN(4) > 0 })
		check(t, []*Index{x, other}[random.IntN(2)].Close(t.Context(), leaving, pipeline.Discarded))
		for _, info := range leaving {
			delete(stored, info.Sequence)
		}

		found, want := map[uint64]share.Key{}, map[share.Key]int{}
		for _, info := range all(t, x) {
			found[info.Sequence] = info.owner()
			want[info.owner()]++
		}
		if !maps.Equal(found, stored) {
			t.Fatalf("found %v, want %v", found, stored)
		}
		storetest.Eventually(t, "the tally is right", func() bool {
			v, err := x.current(t.Context())
			if err != nil || len(v.cached) > limit {
				t.Fatalf("%d are cached: %v", len(v.cached), err)
			}
			return maps.EqualFunc(v.tally, want, func(got Count, n int) bool { return got.Letters == n })
		})
	}
}

func TestLettersStoredUnderFormerRulesAreGroupedByThePresentOnes(t *testing.T) {
	s := storetest.New(t, layout.Layout{})
	long := strings.Repeat("word ", 80)
	texts := []string{"code: 1001", "code: 2002", long + "a", long + "b", "a@b.example is taken", "c@d.example is taken"}
	var want []string
	for i, text := range texts {
		letter := storetest.Letter(fmt.Sprint(i))
		letter.Sequence, letter.LastError = uint64(i+1), text
		data, err := pipeline.EncodeDeadLetter(letter)
		check(t, err)
		former := summarize(Failure{Letter: letter}, len(data))
		former.Grouping, former.Cause = 0, "0173f394"
		header, err := json.Marshal(former)
		check(t, err)
		m := &nats.Msg{Subject: layout.DLQPrefix + "crm", Header: nats.Header{summaryHeader: {string(header)}}, Data: data}
		_, err = s.Client.Stream(layout.DLQ).Publish(t.Context(), m)
		check(t, err)
		want = append(want, causeOf(letter))
	}
	x := NewQueue(s.Client, noNotes{}).Index()
	x.limit = 3 // so that some are read on demand
	var got []string
	for _, info := range all(t, x) {
		got = append(got, info.Class.Value().Cause)
	}
	if !slices.Equal(got, want) || len(slices.Compact(got)) != len(texts)-1 {
		t.Errorf("the causes are %v, want %v", got, want)
	}
}
