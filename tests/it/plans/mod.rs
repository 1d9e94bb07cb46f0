//! Plans, claims, receipts and gates.
