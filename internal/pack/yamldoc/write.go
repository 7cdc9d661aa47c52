package yamldoc

import "go.yaml.in/yaml/v4"

// FromJSON writes JSON as block YAML, with its keys in order and its numbers'
// digits as they are.
func FromJSON(data []byte) (string, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(data, &root); err != nil {
		return "", err
	}
	unstyle(&root)
	text, err := yaml.Dump(&root, yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
	return string(text), err
}

// unstyle drops the quotes and brackets that YAML does not need.
func unstyle(n *yaml.Node) {
	n.Style = 0
	for _, child := range n.Content {
		unstyle(child)
	}
}
