"""Every threshold on which a statistical result depends, each with its reason.

There is one module for each stage of the work. Sizes that affect only speed, memory or layout stay
beside the code that uses them.
"""
