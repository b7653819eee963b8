"""The calendar: confirm a request, plan anew, and find the first free slot."""
