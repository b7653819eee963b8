"""The page in headless Chromium, served by the real `dibs ui` on a real control plane."""
