#!/bin/bash
exec python3 -EsB /tests/grade.py
