package pack

import (
	"encoding/json"
	"net/http"
)

// A Handshake is a request by which a vendor tests the endpoint. It gets an
// answer of its own, and makes no event.
type Handshake struct {
	Method    string          `json:"method,omitempty" doc:"POST (the default) or GET."`
	When      string          `json:"when,omitempty" doc:"A condition over payload, header and query that tells the handshake from an event."`
	Signature *Signature      `json:"signature,omitempty" doc:"How the handshake proves itself, or none. Defaults to the pack's signature."`
	Sign      Field           `json:"sign,omitzero" doc:"A challenge to sign with the key that verified the request. The answer's formulas see the result as signature."`
	Status    int             `json:"status,omitempty" doc:"The answer's status. Defaults to 200."`
	JSON      json.RawMessage `json:"json,omitempty" doc:"A JSON answer, with formulas."`
	Text      string          `json:"text,omitempty" doc:"A plain text answer, with formulas."`
}

// AnswerNames lists what the formulas of the handshake's answer see.
func (h Handshake) AnswerNames() []string {
	if h.Sign.IsZero() {
		return ItemNames()
	}
	return append(ItemNames(), "signature")
}

func (h Handshake) check(c checker) {
	checkChoice(c.at("method"), h.Method, http.MethodPost, http.MethodGet)
	if h.When == "" && h.Method != http.MethodGet {
		c.at("when").failf("is required, or every event would be taken for a handshake")
	}
	checkFormula(c.at("when"), h.When, ItemNames())
	h.Signature.check(c.at("signature"))
	if !h.Sign.IsZero() {
		h.checkSign(c.at("sign"))
	}
	checkSuccess(c.at("status"), h.Status)
	checkTemplate(c.at("text"), h.Text, h.AnswerNames())
	if h.JSON == nil {
		return
	}
	if h.Text != "" {
		c.at("text").failf("give json or text, not both")
	}
	checkDocument(c.at("json"), h.JSON, h.AnswerNames())
}

// checkSign keeps a handshake from signing text for anyone who asks.
func (h Handshake) checkSign(c checker) {
	signature := h.Signature
	if signature == nil {
		signature = c.pack.Signature
	}
	schemes := signature.Schemes()
	keyed := len(schemes) > 0
	for _, scheme := range schemes {
		keyed = keyed && (scheme.Algorithm == HMACSHA1 || scheme.Algorithm == HMACSHA256 || scheme.Algorithm == HMACSHA512)
	}
	if !keyed {
		c.failf("needs a handshake that is itself verified by an HMAC, or anyone could have any text signed")
	}
}

func checkSuccess(c checker, status int) {
	if status != 0 && (status < 200 || status > 299) {
		c.failf("want a status from 200 to 299, not %d", status)
	}
}
