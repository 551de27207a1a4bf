"""The wildcard check finds what it is meant to."""

import unittest
from pathlib import Path

from wildcards import REASON, unexplained

TEMPLATE = Path(__file__).parents[2] / "template.yaml"


class Wildcards(unittest.TestCase):
    def test_each_kind_of_wildcard_needs_a_reason(self) -> None:
        for grant in [
            "{Action: 's3:*', Resource: arn}",
            "{Action: [s3:PutObject, 's3:Get?bject'], Resource: arn}",
            "{Action: s3:GetObject, Resource: !If [Yes, arn, !Sub '${Bucket}/*']}",
            "{Action: s3:GetObject, Principal: {AWS: '*'}}",
            "{Action: s3:ListBucket, Resource: arn, Condition: {StringLike: {prefix: 'a/*'}}}",
            "{NotAction: s3:GetObject, Resource: arn}",
            "{Action: lambda:InvokeFunction, SourceArn: 'api/*'}",
            "{ManagedPolicyArns: [arn]}",
            "{Type: AWS::Serverless::Function, Properties: {}}",
        ]:
            with self.subTest(grant):
                self.assertEqual(unexplained(f"- {grant}"), [1])
                self.assertEqual(unexplained(f"# Wildcard:\n- {grant}"), [2])
                self.assertEqual(unexplained(f"# Wildcard: why.\n- {grant}\n- {grant}"), [3])

    def test_an_exact_grant_needs_none(self) -> None:
        self.assertEqual(unexplained("- {Action: s3:GetObject, Resource: arn}"), [])

    def test_the_template_fails_without_its_reasons(self) -> None:
        source = TEMPLATE.read_text()
        bare, reasons = REASON.subn("# ", source)
        # One reason is for the bucket's CORS rule, which is no policy.
        self.assertEqual(len(unexplained(bare)), reasons - 1)
