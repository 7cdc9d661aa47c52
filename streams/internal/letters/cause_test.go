package letters

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/pipeline"
)

const answered = "step 1 (http): POST api.example.com answered "

// Each is a cause of its own. {name} stands for a value that differs from event to event.
var causes = []string{
	// Shaped like Stripe's.
	`404 Not Found: { "error": { "code": "resource_missing", "message": "No such customer: 'cus_{b62:14}'", ` +
		`"request_log_url": "https://dashboard.stripe.com/test/logs/req_{b62:14}?t={epoch}" } }`,
	`404 Not Found: { "error": { "code": "resource_missing", "message": "No such price: 'price_1{b62:23}'" } }`,
	`402 Payment Required: {"error":{"charge":"ch_3{b62:23}","code":"card_declined","decline_code":"lost_card"}}`,
	`402 Payment Required: {"error":{"charge":"ch_3{b62:23}","code":"card_declined","decline_code":"stolen_card"}}`,
	`400 Bad Request: {"error":{"message":"Missing required param: shipping[address][line1]."}}`,
	`400 Bad Request: {"error":{"message":"Missing required param: shipping[address][line2]."}}`,
	// HubSpot's.
	`409 Conflict: {"status":"error","message":"Contact already exists. Existing ID: {n}","correlationId":"{uuid}"}`,
	`400 Bad Request: {"message":"Property values were not valid: [{\"message\":\"Email address {email} is ` +
		`invalid\",\"error\":\"INVALID_EMAIL\",\"name\":\"email\",\"portalId\":{n}}]","correlationId":"{uuid}"}`,
	`400 Bad Request: {"message":"Property \"hs_custom_1\" does not exist","correlationId":"{uuid}"}`,
	`400 Bad Request: {"message":"Property \"hs_custom_2\" does not exist","correlationId":"{uuid}"}`,
	`404 Not Found: {"category":"OBJECT_NOT_FOUND","context":{"ids":[{ids}]}}`,
	// Shopify's.
	`422 Unprocessable Entity: {"errors":{"address1":["is required"]}}`,
	`422 Unprocessable Entity: {"errors":{"address2":["is required"]}}`,
	`422 Unprocessable Entity: address1 is required`,
	`422 Unprocessable Entity: address2 is required`,
	`422 Unprocessable Entity: {"errors":{"title":["is too long (maximum is 255 characters)"]}}`,
	`422 Unprocessable Entity: {"errors":{"title":["is too long (maximum is 512 characters)"]}}`,
	`200 OK: {"userErrors":[{"message":"gid://shopify/Product/{n} does not exist"}]} Request ID: {uuid}-{epoch}`,
	// GitHub's.
	`422 Unprocessable Entity: {"message":"No commit found for SHA: {hex:40}","status":"422"}`,
	`403 Forbidden: {"message":"API rate limit exceeded for user ID {n}. Please include the request ID ` +
		`{HEX:4}:{HEX:6}:{HEX:7}:{HEX:7}:{HEX:8} and timestamp {sql} UTC."}`,
	`410 Gone: {"message":"Issue #{n} was deleted","url":"https://api.github.com/repos/o/r/issues/{n}"}`,
	// Salesforce's.
	`400 Bad Request: [{"message":"duplicate value found: Ext__c duplicates value on record with id: 001{b62:15}"}]`,
	`400 Bad Request: [{"message":"unable to obtain exclusive access to this record: 0035g00000{b62:8}"}]`,
	`400 Bad Request: [{"errorCode":"REQUIRED_FIELD_MISSING","fields":["BillingAddressLine1__c"]}]`,
	`400 Bad Request: [{"errorCode":"REQUIRED_FIELD_MISSING","fields":["BillingAddressLine2__c"]}]`,
	`400 Bad Request: [{"errorCode":"INVALID_FIELD","fields":["npsp__PrimaryAffiliation__c"]}]`,
	`400 Bad Request: [{"errorCode":"INVALID_FIELD","fields":["npsp__SecondaryAffiliation__c"]}]`,
	// PostgreSQL's.
	`ERROR: duplicate key value violates unique constraint "users_pkey" (SQLSTATE 23505): Key (name)=({b62:5}) exists.`,
	`ERROR: duplicate key value violates unique constraint "users_name_key1" (SQLSTATE 23505)`,
	`ERROR: duplicate key value violates unique constraint "users_name_key2" (SQLSTATE 23505)`,
	`ERROR: invalid input syntax for type uuid: "{email}" (SQLSTATE 22P02)`,
	`ERROR: value too long for type character varying(20) (SQLSTATE 22001)`,
	`ERROR: value too long for type character varying(50) (SQLSTATE 22001)`,
	`ERROR: refused by a trigger (SQLSTATE 23514)`,
	`ERROR: refused by a trigger (SQLSTATE 23502)`,
	// Codes, in all their places.
	`400 Bad Request: {"code": 1001, "at": "{time}"}`,
	`400 Bad Request: {"code": 2002, "at": "{time}"}`,
	`400 Bad Request: {"error":{"code":100,"error_subcode":2018001,"fbtrace_id":"A{b62:9}7{b62:12}"}}`,
	`400 Bad Request: {"error":{"code":100,"error_subcode":2018108,"fbtrace_id":"A{b62:9}7{b62:12}"}}`,
	`400 Bad Request: {"more_info":"https://www.example.com/docs/errors/21211"}`,
	`400 Bad Request: {"more_info":"https://www.example.com/docs/errors/21614"}`,
	`400 Bad Request: (#131047) refused`, `400 Bad Request: (#131026) refused`,
	`400 Bad Request: ERR_1001`, `400 Bad Request: ERR_2002`, `400 Bad Request: E11000`, `400 Bad Request: E11001`,
	`400 Bad Request: 40001`, `400 Bad Request: 40002`, `400 Bad Request`, `422 Unprocessable Entity`,
	`400 Bad Request: amount must be > 0`, `400 Bad Request: amount must be < 0`,
	`400 Bad Request: 邮箱无效`, `400 Bad Request: 电话无效`,
	// Ids and times, in all theirs.
	`404 Not Found: no contact {own} in account {account}`,
	`404 Not Found: Order {n} was not found`,
	`409 Conflict: changed on {http} by {email}`,
	`409 Conflict: {"requestId":"{hex:16}","traceId":"{hex:32}","ts":{epoch}000}`,
	`item {n} of {n}: read tcp 10.0.0.7:{n}->10.0.0.9:443: connection reset after {n}ms`,
	`400 Bad Request: ` + strings.Repeat("so many words that ", 12) + "the name is missing",
	`400 Bad Request: ` + strings.Repeat("so many words that ", 12) + "the city is missing",
}

var placeholder = regexp.MustCompile(`\{([a-zA-Z0-9]+)(?::(\d+))?\}`)

// letterOf fills in a cause's values at random.
func letterOf(random *rand.Rand, cause string) *pipeline.DeadLetter {
	from := func(alphabet string, n int) string {
		text := make([]byte, n)
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(text)
	}
	const lower, digits = "abcdefghijklmnopqrstuvwxyz", "0123456789"
	const hex = digits + "abcdef"
	number := func() string { return from("123456789", 1) + from(digits, random.IntN(10)) }
	e := pipeline.QueueEnvelope{ObjectKind: "contact", SourceID: "7" + number(), Account: from(lower, 6) + ".example"}
	at := time.Unix(1_700_000_000+random.Int64N(1e8), random.Int64N(1e9)).UTC()
	text := placeholder.ReplaceAllStringFunc(cause, func(match string) string {
		parts, n := placeholder.FindStringSubmatch(match), 0
		_, _ = fmt.Sscan(parts[2], &n) // 0 if it has no length
		return map[string]string{
			"b62": from(lower+strings.ToUpper(lower)+digits, n), "hex": from(hex, n), "HEX": strings.ToUpper(from(hex, n)),
			"uuid":  strings.Join([]string{from(hex, 8), from(hex, 4), from(hex, 4), from(hex, 4), from(hex, 12)}, "-"),
			"email": from(lower+"._", 1+random.IntN(12)) + "@" + from(lower, 5) + ".co.uk",
			"n":     number(), "ids": strings.Repeat(`"`+number()+`",`, random.IntN(3)) + `"` + number() + `"`,
			"own": e.SourceID, "account": e.Account, "epoch": fmt.Sprint(at.Unix()),
			"time": at.Format(time.RFC3339Nano), "http": at.Format(time.RFC1123), "sql": at.Format(time.DateTime),
		}[parts[1]]
	})
	return &pipeline.DeadLetter{Namespace: "crm", Flow: "sync", LastError: answered + text, Envelope: e}
}

func TestDifferentCausesNeverMergeAndOneDoesNotSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	owners := map[string]string{}
	for _, cause := range causes {
		first := letterOf(random, cause)
		for range 200 {
			if other := letterOf(random, cause); causeOf(other) != causeOf(first) {
				t.Errorf("these are apart:\n%q\n%q",
					gist(first.LastError, first.Envelope.Object()), gist(other.LastError, other.Envelope.Object()))
				break
			}
		}
		if other, taken := owners[causeOf(first)]; taken {
			t.Errorf("these are one:\n%s\n%s", other, cause)
		}
		owners[causeOf(first)] = cause
	}
}

func TestAnObjectsIDIsNotTakenForACodeOrALimit(t *testing.T) {
	const text = answered + `422 Unprocessable Entity: {"code":1001,"message":"give at least 3 names"}`
	want := gist(text, pipeline.Object{})
	for _, id := range []string{"1", "3", "422", "1001"} {
		if got := gist(text, pipeline.Object{SourceID: id}); got != want {
			t.Errorf("for object %s: %q", id, got)
		}
	}
}

func TestWhereAnErrorWasCutDoesNotSplitItsCause(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	ids := map[string]bool{}
	for range 100 {
		letter := letterOf(random, `400 Bad Request: {email} is invalid, `+strings.Repeat("as is told at length ", 60))
		letter.LastError = letter.LastError[:1000] + clipMark
		ids[causeOf(letter)] = true
	}
	if len(ids) != 1 {
		t.Errorf("there are %d causes", len(ids))
	}
}

func FuzzGist(f *testing.F) {
	for _, cause := range causes {
		f.Add(cause, "42")
	}
	f.Fuzz(func(t *testing.T, text, id string) {
		if got := gist(text, pipeline.Object{SourceID: id, Kind: id}); len(got) > len(text) {
			t.Errorf("%q grew to %q", text, got)
		}
	})
}

func BenchmarkCause(b *testing.B) {
	letter := letterOf(rand.New(rand.NewPCG(1, 2)), causes[0])
	for b.Loop() {
		causeOf(letter)
	}
}
