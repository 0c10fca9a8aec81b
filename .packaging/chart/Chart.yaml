apiVersion: v2
name: muster
description: A muster driver, and a launcher that creates executor pods while tasks wait
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
