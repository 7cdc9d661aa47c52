package formula

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/cockroachdb/apd/v3"
)

const (
	maxDigits      = 100 // of a number that is computed with; any number can be passed on
	quotientDigits = 34
	numberWork     = 8 * stepWork
)

var (
	exact    = decimalContext(maxDigits, apd.RoundHalfUp, apd.Inexact)
	quotient = decimalContext(quotientDigits, apd.RoundHalfUp, 0)

	errNumberRange = fmt.Errorf("a number to compute with may have %d digits at most", maxDigits)
	errNotANumber  = errors.New("the text is not a number")
	errZeroDivisor = errors.New("division by zero")
)

func decimalContext(digits uint32, rounding apd.Rounder, traps apd.Condition) *apd.Context {
	return &apd.Context{
		Precision: digits, Rounding: rounding, Traps: apd.DefaultTraps | traps,
		MaxExponent: 2 * maxDigits, MinExponent: -2 * maxDigits,
	}
}

func parseDecimal(text string) (*apd.Decimal, error) {
	if len(text) > 4*maxDigits {
		return nil, errNumberRange
	}
	d, _, err := apd.NewFromString(text)
	switch {
	case err != nil || d.Form != apd.Finite:
		return nil, errNotANumber
	case d.NumDigits() > maxDigits || d.Exponent > maxDigits || d.Exponent < -maxDigits:
		return nil, errNumberRange
	}
	return d, nil
}

func parseNumber(text string) (Value, error) {
	d, err := parseDecimal(text)
	if err != nil {
		return Value{}, err
	}
	return fromDecimal(d), nil
}

func fromDecimal(d *apd.Decimal) Value {
	if d.IsZero() {
		d.Negative, d.Exponent = false, min(d.Exponent, 0)
	}
	return Value{kind: KindNumber, text: d.Text('f')}
}

func (e *evaluation) decimals(a, b Value) (x, y *apd.Decimal, err error) {
	if a.kind != KindNumber || b.kind != KindNumber {
		return nil, nil, fmt.Errorf("cannot compute with %v and %v", a.kind, b.kind)
	}
	x, err = parseDecimal(a.text)
	if err != nil {
		return nil, nil, err
	}
	y, err = parseDecimal(b.text)
	if err != nil {
		return nil, nil, err
	}
	return x, y, e.spend(numberWork)
}

func arithmetic(compute func(result, x, y *apd.Decimal) (apd.Condition, error)) operator {
	return func(e *evaluation, a, b Value) (Value, error) {
		x, y, err := e.decimals(a, b)
		if err != nil {
			return Value{}, err
		}
		var result apd.Decimal
		if _, err := compute(&result, x, y); err != nil {
			if y.IsZero() {
				return Value{}, errZeroDivisor
			}
			return Value{}, errNumberRange
		}
		return fromDecimal(&result), nil
	}
}

// divide drops the zeros with which a quotient is padded to its precision.
func divide(result, x, y *apd.Decimal) (apd.Condition, error) {
	condition, err := quotient.Quo(result, x, y)
	result.Reduce(result)
	return condition, err
}

func integer(v Value) (int, error) {
	n, err := strconv.ParseInt(v.text, 10, 32)
	if v.kind != KindNumber || err != nil {
		return 0, errors.New("a position or count must be a small whole number")
	}
	return int(n), nil
}

// rounded returns the function that rounds to a number of decimal places, or to none.
func rounded(rounding apd.Rounder) implementation {
	context := decimalContext(maxDigits, rounding, 0)
	return func(e *evaluation, args []Value) (Value, error) {
		places := Int(0)
		if len(args) > 1 {
			places = args[1]
		}
		n, err := integer(places)
		if err != nil || n < 0 || n > maxDigits {
			return Value{}, fmt.Errorf("the number of places must be a whole number from 0 to %d", maxDigits)
		}
		return arithmetic(func(result, x, _ *apd.Decimal) (apd.Condition, error) {
			// Quantize ignores the rounding mode when it drops every digit.
			if x.Exponent < 0 && !x.IsZero() && x.NumDigits()+int64(x.Exponent) < -int64(n) {
				x.Coeff.SetInt64(1)
				x.Exponent = -int32(n) - 1
			}
			return context.Quantize(result, x, -int32(n))
		})(e, args[0], Int(1))
	}
}

func toNumber(_ *evaluation, args []Value) (Value, error) { return parseNumber(args[0].text) }

func absolute(_ *evaluation, args []Value) (Value, error) {
	v := args[0]
	if v.text[0] == '-' {
		v.text = v.text[1:]
	}
	return v, nil
}

// extreme returns min for sign -1 and max for +1, over a list or over its arguments.
func extreme(sign int) implementation {
	return func(e *evaluation, args []Value) (best Value, err error) {
		if len(args) == 1 && args[0].kind == KindList {
			args, err = e.collect(args[0])
			if err != nil {
				return Value{}, err
			}
		}
		for _, v := range args {
			if v.IsNull() {
				continue
			}
			order := sign
			if !best.IsNull() {
				order, err = e.compare(v, best)
				if err != nil {
					return Value{}, err
				}
			}
			if order == sign {
				best = v
			}
		}
		return best, nil
	}
}
